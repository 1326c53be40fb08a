#pragma once

#include "ops/activation.h"
#include "runtime/stream.h"

namespace quark::ops {

/// to = activation(from), for tensors of one shape, with any types and strides. With permuted views
/// it changes layouts, as between a latent and its patches. Integers are as in `cast_elements`.
struct Copy {
  Tensor from;
  Activation activation = Activation::kNone;
  Tensor to;
};

enum class Operator : uint8_t { kAdd, kSubtract, kMultiply, kDivide };

/// `Number` is a host's or a kernel's.
template <class Number>
Number apply(Operator op, Number a, Number b) {
  if (op == Operator::kAdd) return a + b;
  if (op == Operator::kSubtract) return a - b;
  return op == Operator::kMultiply ? a * b : a / b;
}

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
struct CopyRows {
  Tensor from;
  Tensor from_rows;  // Optional i32 [count], with any stride. If absent, i itself.
  Tensor to;
  Tensor to_rows;  // Likewise.
};

void run(Queue& queue, const Copy& op);
void run(Queue& queue, const Combine& op);
void run(Queue& queue, const CopyRows& op);

namespace detail {
void compute_on_host(const Copy& op);
void compute_on_host(const Combine& op);
void compute_on_host(const CopyRows& op);
void launch_kernel(Queue& queue, const Copy& op);
void launch_kernel(Queue& queue, const Combine& op);
void launch_kernel(Queue& queue, const CopyRows& op);
}  // namespace detail

}  // namespace quark::ops
