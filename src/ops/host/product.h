#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "quark/runtime/tensor.h"

namespace quark::ops::host {

/// r * (a weight^T) + bias, with operands as in `Gemm`: how it and `Qkv` both begin.
struct Product {
  const Tensor& a;
  const Tensor& weight;
  const Tensor& a_squares;
  const Tensor& a_scales;
  const Tensor& a_block_scales;
  const Tensor& weight_scales;
  const Tensor& bias;

  template <class Op>
  static Product of(const Op& op) {
    return {op.a,   op.weight, op.a_squares, op.a_scales, op.a_block_scales, op.weight_scales,
            op.bias};
  }
};

/// Takes the values of one row from `column` on, and may change them.
using Epilogue = std::function<void(int64_t row, int64_t column, std::span<float> values)>;

/// Hands the product to `epilogue` in pieces, on several threads. A piece has `width` columns,
/// unless it is a row's last.
void compute(const Product& product, int64_t width, const Epilogue& epilogue);

}  // namespace quark::ops::host
