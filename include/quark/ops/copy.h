// Casts, arithmetic and moves, element by element.
#pragma once

#include "quark/ops/op.h"

namespace quark::ops {

/// to = activation(from), for tensors of one shape, with any types and strides. With permuted views
/// it changes layouts, as between a latent and its patches. Integers round towards zero, and
/// saturate.
struct Copy {
  Tensor from;
  Activation activation = Activation::kNone;
  Tensor to;
};

enum class Operator : uint8_t { kAdd, kSubtract, kMultiply, kDivide };

/// out = a op b in f32, for float tensors of one shape, with any types and strides. A stride of 0
/// broadcasts. `out` may be one of the two, but may not overlap them otherwise.
struct Combine {
  Tensor a;
  Operator op = Operator::kAdd;
  Tensor b;
  Tensor out;
};

/// to[to_rows[i]] = from[from_rows[i]] along the first axis, which moves worlds' state between a
/// pool and a batch. A row is contiguous, and its size and start are multiples of 16 bytes.
///
/// An index outside its tensor is an error on the CPU. A GPU writes nothing there, and reads bytes
/// of 0xFF, which in every float type are NaN.
struct CopyRows {
  Tensor from;
  Tensor from_rows;  // Optional i32 [count], with any stride. If absent, i itself.
  Tensor to;
  Tensor to_rows;  // Likewise.
};

void run(Queue& queue, const Copy& op);
void run(Queue& queue, const Combine& op);
void run(Queue& queue, const CopyRows& op);

}  // namespace quark::ops
