// Activations in i8 on the host, as kernels/row_parts.h defines them.
#pragma once

#include <cstdint>
#include <span>

#include "quark/runtime/tensor.h"

namespace quark::ops::host {

/// Of each whole block. Doing it again undoes it.
void rotate_blocks(std::span<float> values);

/// For the values of a row from `column` on: rotates them, writes their block scales, and brings
/// them into those units.
void scale_blocks(std::span<float> values, const Tensor& scales, int64_t row, int64_t column);

/// Takes a whole row of integers to the numbers that a GEMM multiplies.
void requantize(std::span<float> values, const Tensor& scales, int64_t row);

}  // namespace quark::ops::host
