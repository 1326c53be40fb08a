// The main loop for Metal: registers feed threadgroup memory, and that feeds `simdgroup_matrix`.
#pragma once

#include "ir/target.h"
#include "kernels/gemm/epilogue.h"
#include "kernels/gemm/operands.h"
#include "kernels/gemm/problem.h"

namespace quark::kernels {

/// It multiplies halves, and always sums in f32.
struct SimdgroupLoop {
  int tile_rows = 64;
  int tile_columns = 64;
  int row_warps = 2;
  int column_warps = 2;

  bool operator==(const SimdgroupLoop&) const = default;

  static SimdgroupLoop choose(const GemmProblem& problem, const ir::Target& target);

  int warp_rows() const { return tile_rows / row_warps; }
  int warp_columns() const { return tile_columns / column_warps; }

  void build(const OperandA& a, const OperandB& b, const Epilogue& epilogue) const;
};

}  // namespace quark::kernels
