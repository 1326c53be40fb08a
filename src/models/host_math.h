// The arithmetic of loading: ops run at once on the CPU, whichever device the model is for.
#pragma once

#include <mutex>
#include <span>

#include "ops/activation.h"
#include "runtime/device.h"

namespace quark {

Device& host_device();

Tensor host_tensor(const Shape& shape, std::span<const float> values);
Tensor host_zeros(const Shape& shape);
/// The values of a contiguous f32 tensor on the host.
std::span<float> values_of(const Tensor& tensor);

void host_copy(const Tensor& from, const Tensor& to);
/// A contiguous f32 copy of a view.
Tensor to_f32(const Tensor& view, ops::Activation activation = ops::Activation::kNone);
/// activation(a weight^T), for an f32 `a`.
Tensor host_gemm(const Tensor& a, const Tensor& weight,
                 ops::Activation activation = ops::Activation::kNone);

/// Moves host tensors to a device, for several threads.
class Uploader {
 public:
  explicit Uploader(Device& device) : stream_(device.create_stream()) {}

  /// Sets the contiguous `to` from a view with as many elements, of any float type.
  void put(const Tensor& to, const Tensor& from);
  /// Waits until everything has arrived.
  void finish() { stream_->synchronize(); }

 private:
  std::mutex mutex_;
  std::unique_ptr<Stream> stream_;
};

}  // namespace quark
