// The main loop for sm_80 on: `cp.async` feeds `mma.sync`, and every warp does both.
#pragma once

#include "ir/target.h"
#include "kernels/gemm/epilogue.h"
#include "kernels/gemm/operands.h"
#include "kernels/gemm/problem.h"
#include "lang/warp_teams.h"

namespace quark::kernels {

struct MmaSyncLoop {
  int tile_rows = 64;
  int tile_columns = 64;
  int row_warps = 4;
  int column_warps = 1;
  int sliced_k = 1;  // Teams of so many warps each, which divide every K iteration's slices.
  int stages = 3;
  DType dtype = DType::kBf16;  // These three are the problem's.
  bool has_runs = false;
  bool gathers = false;

  bool operator==(const MmaSyncLoop&) const = default;

  static MmaSyncLoop choose(const GemmProblem& problem, const ir::Target& target);

  int warp_columns() const { return tile_columns / column_warps; }
  lang::WarpTeams warp_teams() const {
    return {sliced_k, row_warps * column_warps, tile_rows / row_warps, warp_columns()};
  }
  /// The rows of 128 bytes in a stage: A's, B's, and those of block scales.
  int stage_rows() const {
    return tile_rows + tile_columns + (dtype == DType::kI8 ? tile_rows / 16 : 0);
  }
  int shared_bytes() const {
    return std::max(stages * stage_rows() * kIterationBytes, warp_teams().shared_bytes());
  }
  /// What a thread holds in the loop: its sums, a run's, two slices, and addresses.
  int registers() const;

  void build(const OperandA& a, const OperandB& b, const Epilogue& epilogue) const;
};

}  // namespace quark::kernels
