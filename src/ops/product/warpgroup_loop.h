// The main loop for Hopper: one thread's tensor copies feed warpgroups that run `wgmma`.
#pragma once

#include "ir/target.h"
#include "lang/argument.h"
#include "ops/product/epilogue.h"
#include "ops/product/problem.h"

namespace quark::ops {

/// A cluster is `left_sharers` x `right_sharers` x `splits` blocks.
struct WarpgroupLoop {
  int tile_rows = 128;  // 64 for each consumer warpgroup.
  int tile_columns = 128;
  int left_sharers = 1;   // Blocks side by side, which fetch their rows of `left` once for all.
  int right_sharers = 1;  // Blocks above each other, which do so for the weights.
  int splits = 1;         // Blocks that divide the depth, and then the tile's columns.
  /// With 2 a block takes half a multiprocessor, so the next kernel's can wait beside it.
  int resident = 1;
  /// Steps of constant weights, beyond the stages, to bring into the L2 cache while waiting.
  int cached_steps = 0;

  bool operator==(const WarpgroupLoop&) const = default;

  static WarpgroupLoop choose(const ProductProblem& problem, const ir::Target& target);

  /// Builds the whole kernel: `epilogue` gets the tiles of left weight^T. A constant weight is
  /// fetched while the kernel before still runs.
  void build(const lang::Argument& left, const lang::Argument& weight, bool constant_weight,
             const Epilogue& epilogue) const;
};

}  // namespace quark::ops
