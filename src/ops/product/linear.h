// What `Gemm` and `Qkv` share: r (a weight^T) + bias, on whichever main loop the target has.
#pragma once

#include <optional>
#include <variant>

#include "ops/launch.h"
#include "ops/product/simd_loop.h"
#include "ops/product/warp_loop.h"
#include "ops/product/warpgroup_loop.h"

namespace quark::ops {

using MainLoop = std::variant<WarpLoop, WarpgroupLoop, SimdLoop>;

template <class Op>
ProductProblem problem_of(std::string_view name, const Op& op, int epilogue_columns) {
  return {name,
          static_cast<int>(op.a.extent(0)),
          static_cast<int>(op.weight.extent(0)),
          static_cast<int>(op.a.extent(1)),
          epilogue_columns,
          op.a.dtype(),
          op.half_sums,
          op.fast_accum};
}

/// From the matrices "a" and "weight", and the optional "upcoming".
Feed feed_from(const Arguments& arguments, int tile_rows, bool constant_weight);

/// Only `mma.sync` sums in f16 or integers and gathers groups, even on Hopper.
MainLoop choose_main_loop(const ProductProblem& problem, const ir::Target& target);

/// Of the loops that take a `WarpFeed`, the target's.
MainLoop choose_warp_fed_loop(const ProductProblem& problem, const ir::Target& target);
void build(const MainLoop& loop, const WarpFeed& feed, const Epilogue& epilogue);

/// Builds the kernel from the arguments "a", "weight", and those of `Gemm`'s "a_squares",
/// "a_scales", "a_block_scales", "weight_scales", "bias" and "upcoming" that are present.
/// `epilogue` gets tiles that are already scaled and biased.
void build_linear(const Arguments& arguments, const MainLoop& loop, bool constant_weight,
                  const Epilogue& epilogue);

/// The window of an operand that has a row for each group of `rows`, if the operand is present.
std::optional<lang::Tile> load_grouped(const lang::Argument& operand, int rows,
                                       const lang::Window& window);
/// What that takes in a window of 16 rows.
int grouped_registers(const lang::Argument& operand, int rows, int columns);

}  // namespace quark::ops
