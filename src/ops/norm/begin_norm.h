#pragma once

#include "runtime/stream.h"

namespace quark::ops {

/// What a `Gemm` writes for the next one's norm, of an `x` that no `Gemm` made.
struct BeginNorm {
  Tensor x;             // [M, N]
  Tensor next_scale;    // f32 [G, N]
  Tensor next_a;        // [M, N]: x * next_scale
  Tensor next_squares;  // The square sums of x.
};

void run(Queue& queue, const BeginNorm& op);

}  // namespace quark::ops
