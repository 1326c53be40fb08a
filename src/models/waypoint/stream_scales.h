// How the residual stream is scaled on its way from one branch into the next one's e4m3 GEMM.
#pragma once

#include <vector>

#include "quark/runtime/tensor.h"

namespace quark::waypoint {

struct StreamScales {
  Tensor scale;                       // [passes, d]: the next branch's 1 + s, shrunk into -1..1.
  Tensor growth;                      // [passes, 1], as `ops::RowScaling` takes it with that scale.
  std::vector<float> column_factors;  // What undoes the shrinking in the next branch's matrix.
};

/// `reach` is the most that the first branch can add to a channel for each unit of its inner row's
/// norm, and `scale` is the next one's 1 + s. Both are f32 [passes, d] on the host.
StreamScales balance_stream(const Tensor& reach, const Tensor& scale);

}  // namespace quark::waypoint
