// What follows a GEMM, as an op of its own.
#pragma once

#include <vector>

#include "quark/ops/op.h"

namespace quark::ops {

/// out = (residual + gate * activation(x + bias)) / out_scale
struct Modulate {
  Tensor x;     // [M, N]
  Tensor bias;  // Optional [G, N], as are `gate` and `residual`.
  Activation activation = Activation::kNone;
  Tensor gate;  // It may also be [G, 1].
  Tensor residual;
  Tensor out_scale;  // Optional f32 [1].

  Tensor out;  // [M, N]
};

/// Several with the same N in one launch, as for the video, text and action tokens of one block.
/// None may read what another writes.
struct ModulateSegments {
  static constexpr int kMost = 3;

  std::vector<Modulate> segments;
};

void run(Queue& queue, const Modulate& op);
void run(Queue& queue, const ModulateSegments& op);

}  // namespace quark::ops
