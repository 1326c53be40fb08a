// What the kernels of `Gemm` and `Qkv` share: r (a weight^T) + bias.
#pragma once

#include "kernels/gemm/gemm.h"
#include "ops/launch.h"

namespace quark::ops {

template <class Op>
kernels::GemmProblem problem_of(std::string_view name, const Op& op, int epilogue_columns) {
  return {name,
          static_cast<int>(op.a.extent(0)),
          static_cast<int>(op.weight.extent(0)),
          static_cast<int>(op.a.extent(1)),
          epilogue_columns,
          op.a.dtype(),
          op.half_sums,
          op.fast_accum};
}

/// Builds the kernel from the arguments "a", "weight", and those of `Gemm`'s "a_squares",
/// "a_scales", "a_block_scales", "weight_scales", "bias" and "upcoming" that are present.
/// `epilogue` gets tiles that are already scaled and biased.
void project(const Arguments& arguments, const kernels::GemmPlan& plan, bool constant_weight,
             const kernels::Epilogue& epilogue);

}  // namespace quark::ops
