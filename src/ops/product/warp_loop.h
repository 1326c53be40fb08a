// The main loop for sm_80 on: `cp.async` feeds `mma.sync`, and every warp does both.
#pragma once

#include "ir/target.h"
#include "lang/warp_teams.h"
#include "ops/product/epilogue.h"
#include "ops/product/problem.h"
#include "ops/product/warp_feed.h"

namespace quark::ops {

struct WarpLoop {
  int tile_rows = 64;
  int tile_columns = 64;
  int row_warps = 4;
  int column_warps = 1;
  int teams = 1;  // Of so many warps each. They divide every step's slices.
  int stages = 3;
  DType dtype = DType::kBf16;  // These three are the problem's.
  bool has_runs = false;
  bool gathers = false;

  bool operator==(const WarpLoop&) const = default;

  static WarpLoop choose(const ProductProblem& problem, const ir::Target& target);

  int warp_columns() const { return tile_columns / column_warps; }
  lang::WarpTeams warp_teams() const {
    return {teams, row_warps * column_warps, tile_rows / row_warps, warp_columns()};
  }
  /// The rows of 128 bytes in a stage: the left operand's, the weight's, and those of block scales.
  int stage_rows() const {
    return tile_rows + tile_columns + (dtype == DType::kI8 ? tile_rows / 16 : 0);
  }
  int shared_bytes() const {
    return std::max(stages * stage_rows() * kStepBytes, warp_teams().shared_bytes());
  }
  /// What a thread holds in the loop: its sums, a run's, two slices, and addresses.
  int registers() const;

  /// Builds the whole kernel: `epilogue` gets the tiles of left weight^T.
  void build(const WarpFeed& feed, const Epilogue& epilogue) const;
};

}  // namespace quark::ops
