#pragma once

#include "ops/activation.h"
#include "runtime/stream.h"

namespace quark::ops {

/// out = activation(rms(x) * scale + shift). Rows are as in `Gemm`, and N is a multiple of 8.
struct RmsNorm {
  Tensor x;      // [M, N], any float.
  Tensor scale;  // Optional f32 [G, N], for G equal groups of rows.
  Tensor shift;  // Likewise.
  Activation activation = Activation::kNone;
  Tensor out;  // [M, N], any float.
};

void run(Queue& queue, const RmsNorm& op);

namespace detail {
void compute_on_host(const RmsNorm& op);
void launch_kernel(Queue& queue, const RmsNorm& op);
}  // namespace detail

}  // namespace quark::ops
