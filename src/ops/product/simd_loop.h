// The main loop for Metal: registers feed threadgroup memory, and that feeds `simdgroup_matrix`.
#pragma once

#include "ir/target.h"
#include "ops/product/epilogue.h"
#include "ops/product/problem.h"
#include "ops/product/warp_feed.h"

namespace quark::ops {

/// It multiplies halves, and always sums in f32.
struct SimdLoop {
  int tile_rows = 64;
  int tile_columns = 64;
  int row_warps = 2;
  int column_warps = 2;

  bool operator==(const SimdLoop&) const = default;

  static SimdLoop choose(const ProductProblem& problem, const ir::Target& target);

  int warp_rows() const { return tile_rows / row_warps; }
  int warp_columns() const { return tile_columns / column_warps; }

  /// Builds the whole kernel: `epilogue` gets the tiles of left weight^T.
  void build(const WarpFeed& feed, const Epilogue& epilogue) const;
};

}  // namespace quark::ops
