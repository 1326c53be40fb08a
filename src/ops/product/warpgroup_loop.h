// The main loop for Hopper: one thread's tensor copies feed warpgroups that run `wgmma`.
#pragma once

#include "ir/target.h"
#include "lang/argument.h"
#include "ops/product/epilogue.h"
#include "ops/product/problem.h"

namespace quark::ops {

/// A cluster is `sharers` x `splits` blocks.
struct WarpgroupLoop {
  int tile_rows = 128;  // 64 for each consumer warpgroup.
  int tile_columns = 128;
  int sharers = 1;  // Blocks above each other, which fetch their weights once for all.
  int splits = 1;   // Blocks that divide the depth, and then the tile's columns.

  bool operator==(const WarpgroupLoop&) const = default;

  static WarpgroupLoop choose(const ProductProblem& problem, const ir::Target& target);

  /// Builds the whole kernel: `epilogue` gets the tiles of left weight^T. A constant weight is
  /// fetched while the kernel before still runs.
  void build(const lang::Argument& left, const lang::Argument& weight, bool constant_weight,
             const Epilogue& epilogue) const;
};

}  // namespace quark::ops
