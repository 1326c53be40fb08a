#pragma once

#include "quark/ops/quantize.h"

namespace quark::ops::detail {

/// Multiplies each row by its scale, or divides it if `to` is i8.
struct ScaleRows {
  Tensor from;
  Tensor scales;
  Tensor to;
};

void launch_kernel(Queue& queue, const ScaleRows& op);
void launch_kernel(Queue& queue, const DequantizeInt4& op);

}  // namespace quark::ops::detail
