#pragma once

#include "ops/activation.h"
#include "runtime/stream.h"

namespace quark::ops {

/// to = activation(from), for float tensors of one shape, with any types and strides. With permuted
/// views it changes layouts, as between a latent and its patches.
struct Copy {
  Tensor from;
  Activation activation = Activation::kNone;
  Tensor to;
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
void run(Queue& queue, const CopyRows& op);

namespace detail {
void compute_on_host(const Copy& op);
void compute_on_host(const CopyRows& op);
void launch_kernel(Queue& queue, const Copy& op);
void launch_kernel(Queue& queue, const CopyRows& op);
}  // namespace detail

}  // namespace quark::ops
