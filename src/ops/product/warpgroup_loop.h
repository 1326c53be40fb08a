// The main loop for Hopper: TMA loads feed warpgroups that run `wgmma`. Each operand has a
// thread to copy it, since one alone cannot keep up with small tiles.
#pragma once

#include <functional>

#include "ir/target.h"
#include "lang/argument.h"
#include "ops/product/epilogue.h"
#include "ops/product/problem.h"
#include "ops/product/weight_rows.h"

namespace quark::ops {

/// The part of a mapped tensor that one TMA load takes.
struct Box {
  lang::MappedTensor tensor;
  std::vector<lang::I32> corner;
};

/// Where a product's operands come from, a step at a time.
struct Feed {
  int rows = 0;
  int steps = 0;
  /// Calls `copy` with the left operand's box for the tile that begins at `row`.
  std::function<void(lang::I32 row, lang::I32 step, const std::function<void(const Box&)>& copy)>
      left;
  std::vector<lang::MappedTensor> left_maps;

  lang::Argument weight;  // A matrix.
  std::function<lang::I32(lang::I32 step, int tap)> weight_column;
  bool constant_weight = false;  // Then it is fetched while the kernel before still runs.
  lang::Argument upcoming;
  WeightRows weight_rows;
};

/// A cluster is `multicast` x `splits` blocks.
struct WarpgroupLoop {
  int tile_rows = 128;  // 64 for each consumer warpgroup.
  int tile_columns = 128;
  int multicast = 1;  // Blocks above each other, which fetch their weights once for all.
  int splits = 1;     // Blocks that divide the depth, and then the tile's columns.
  int taps = 1;       // These four are the problem's.
  int tap_rows = 0;
  bool streams_weights = true;
  bool promotes = false;

  int warp_columns() const { return tile_columns / splits; }
  int left_rows() const { return tile_rows + (taps - 1) * tap_rows; }

  bool operator==(const WarpgroupLoop&) const = default;

  static WarpgroupLoop choose(const ProductProblem& problem, const ir::Target& target);

  /// Builds the whole kernel: `epilogue` gets the tiles of left weight^T.
  void build(const Feed& feed, const Epilogue& epilogue) const;
};

}  // namespace quark::ops
