// The main loop for Hopper: TMA loads feed warpgroups that run `wgmma`. Each operand has a
// thread to copy it, since one alone cannot keep up with small tiles.
#pragma once

#include "ir/target.h"
#include "kernels/gemm/epilogue.h"
#include "kernels/gemm/operands.h"
#include "kernels/gemm/problem.h"

namespace quark::kernels {

/// A cluster is `multicast` x `split_k` blocks.
struct WgmmaLoop {
  int tile_rows = 128;  // 64 for each consumer warpgroup.
  int tile_columns = 128;
  int multicast = 1;  // Blocks above each other, which fetch their weights once for all.
  int split_k = 1;    // Blocks that divide K, and then the tile's columns.
  int taps = 1;       // These four are the problem's.
  int tap_rows = 0;
  bool streams_weights = true;
  bool promotes = false;

  int warp_columns() const { return tile_columns / split_k; }
  int a_rows() const { return tile_rows + (taps - 1) * tap_rows; }

  bool operator==(const WgmmaLoop&) const = default;

  static WgmmaLoop choose(const GemmProblem& problem, const ir::Target& target);

  void build(const OperandA& a, const OperandB& b, const Epilogue& epilogue) const;
};

}  // namespace quark::kernels
