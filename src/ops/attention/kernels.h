#pragma once

#include "ops/attention/block.h"

namespace quark::ops::attention {

/// With `mma.sync`, for sm_80 on and every head size and type.
void launch_warp_kernel(Queue& queue, const Problem& problem, NamedTensors tensors);

/// With `wgmma`, for Hopper and heads of 64 in bf16 or e4m3.
void launch_warpgroup_kernel(Queue& queue, const Problem& problem, NamedTensors tensors);

/// With `simdgroup_matrix`, for Metal and halves.
void launch_simd_kernel(Queue& queue, const Problem& problem, NamedTensors tensors);

}  // namespace quark::ops::attention
