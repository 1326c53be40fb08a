// Moving values between the host and a device, whatever their type there.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/stream.h"

namespace quark {

/// Sets the contiguous `to` from as many elements at `from`, which need not be aligned. Floats are
/// converted a piece at a time, so a large tensor is never whole in host memory.
void upload(Stream& stream, const Tensor& to, const void* from, DType from_type);
void upload(Stream& stream, const Tensor& to, std::span<const float> values);
void upload(Stream& stream, const Tensor& to, std::span<const int32_t> values);

/// A new tensor on the stream's device, of any float type.
Tensor make_tensor(Stream& stream, DType dtype, Shape shape, std::span<const float> values);
/// Likewise, of i32.
Tensor make_tensor(Stream& stream, Shape shape, std::span<const int32_t> values);
Tensor make_zeros(Stream& stream, DType dtype, Shape shape);

/// The elements of any view, of any type, with the last axis running fastest.
std::vector<float> download_floats(Stream& stream, const Tensor& from);

}  // namespace quark
