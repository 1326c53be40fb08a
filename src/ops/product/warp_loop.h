// The main loop for sm_80 on: `cp.async` feeds `mma.sync`, and every warp does both.
#pragma once

#include "ir/target.h"
#include "lang/async_pipeline.h"
#include "ops/product/epilogue.h"
#include "ops/product/problem.h"

namespace quark::ops {

struct WarpLoop {
  int tile_rows = 64;
  int tile_columns = 64;
  int row_warps = 4;
  int column_warps = 1;
  int stages = 3;

  bool operator==(const WarpLoop&) const = default;

  static WarpLoop choose(const ProductProblem& problem, const ir::Target& target);

  /// Builds the whole kernel: `epilogue` gets the tiles of left weight^T, for `rows` rows of
  /// `left`.
  void build(const lang::Gather& left, int rows, const lang::Matrix& weight, DType half,
             const Epilogue& epilogue) const;
};

}  // namespace quark::ops
