#include "ops/product/warp_loop.h"

#include <algorithm>

#include "lang/kernel.h"
#include "lang/sync.h"
#include "lang/warp_matrix.h"
#include "ops/search_space.h"

namespace quark::ops {

using namespace lang;

namespace {

constexpr int kStepDepth = kStepBytes / 2;
constexpr int kEpilogueRegisters = 64;
constexpr int kEpilogueRows = 32;  // The operands of more at once would spill.

int shared_bytes(const WarpLoop& loop) {
  return loop.stages * (loop.tile_rows + loop.tile_columns) * kStepBytes;
}

bool suits(const WarpLoop& loop, const ProductProblem& problem, const ir::Target& target) {
  const int warps = loop.row_warps * loop.column_warps;
  const int warp_rows = loop.tile_rows / loop.row_warps;
  const int warp_columns = loop.tile_columns / loop.column_warps;
  return warps >= 4 && warps <= 8 && warp_rows >= 16 && warp_rows <= 64 &&
         warp_columns >= std::max(16, problem.epilogue_columns) &&
         warp_rows * warp_columns <= 64 * 64 &&
         warp_rows * (warp_columns + problem.epilogue_columns) <= 64 * 96 &&
         loop.tile_columns < 2 * std::max(problem.columns, 16) + problem.epilogue_columns &&
         shared_bytes(loop) <= target.max_shared_bytes;
}

/// In cycles, roughly.
double estimated_cost(const WarpLoop& loop, const ProductProblem& problem,
                      const ir::Target& target) {
  const int blocks =
      ceil_div(problem.rows, loop.tile_rows) * ceil_div(problem.columns, loop.tile_columns);
  const int turns = ceil_div(blocks, target.multiprocessors);
  const int resident = std::min(turns, target.max_shared_bytes / shared_bytes(loop));
  const double multiplying = loop.tile_rows * loop.tile_columns / 20.0;
  const double reading = loop.tile_rows * loop.column_warps + loop.tile_columns * loop.row_warps;
  const double fetching = 4.0 * (loop.tile_rows + loop.tile_columns);
  const double stalling = 600.0 / (loop.stages - 1) / resident;
  const double unhidden = 600.0 / (loop.row_warps * loop.column_warps * resident);
  return turns * (std::max({multiplying, reading, fetching, stalling}) +
                  0.1 * (reading + stalling) + unhidden);
}

}  // namespace

WarpLoop WarpLoop::choose(const ProductProblem& problem, const ir::Target& target) {
  WarpLoop loop;
  const SearchSpace space{problem.name(),
                          {{"tile_rows", &loop.tile_rows, {32, 64, 128, 256}},
                           {"tile_columns", &loop.tile_columns, {16, 32, 64, 128}},
                           {"row_warps", &loop.row_warps, {2, 4, 8}},
                           {"column_warps", &loop.column_warps, {1, 2}},
                           {"stages", &loop.stages, {2, 3, 4}}},
                          [&] { return suits(loop, problem, target); },
                          [&] { return estimated_cost(loop, problem, target); }};
  space.choose();
  return loop;
}

void WarpLoop::build(const Gather& left, int rows, const Matrix& weight, DType half,
                     const Epilogue& epilogue) const {
  set_geometry({.blocks = {ceil_div(rows, tile_rows), ceil_div(weight.rows, tile_columns), 1},
                .threads = row_warps * column_warps * ir::kWarpSize});
  const SharedTile lefts = SharedTile::allocate(half, tile_rows, kStepDepth, stages);
  const SharedTile rights = SharedTile::allocate(half, tile_columns, kStepDepth, stages);
  const I32 block_row = block_index(0) * tile_rows;
  const I32 block_column = block_index(1) * tile_columns;

  const int warp_rows = tile_rows / row_warps;
  const int warp_columns = tile_columns / column_warps;
  const I32 warp_row = warp_index() % row_warps * warp_rows;
  const I32 warp_column = warp_index() / row_warps * warp_columns;
  const Window window{block_row + warp_row, block_column + warp_column, warp_rows, warp_columns};

  let_next_kernel_start();
  wait_for_previous_kernel();
  Tile sum = Tile::zeros(window);
  const auto fill = [&](I32 step, I32 stage) {
    start_copy(lefts.stage(stage), left, block_row, step * kStepDepth);
    start_copy(rights.stage(stage), gather_from(weight), block_column, step * kStepDepth);
  };
  const auto multiply = [&](I32, I32 stage) {
    const SharedTile own_left = lefts.stage(stage).row_range(warp_row, warp_rows);
    const SharedTile own_right = rights.stage(stage).row_range(warp_column, warp_columns);
    for (int k = 0; k < kStepDepth; k += kMmaDepth) {
      multiply_add(sum, load_left(own_left, k), load_right(own_right, k));
    }
  };
  pipelined_loop(ceil_div(weight.columns, kStepDepth), stages, carry(sum), fill, multiply);
  for (int first = 0; first < warp_rows; first += kEpilogueRows) {
    const Tile slab = sum.row_range(first, std::min(warp_rows, kEpilogueRows));
    EpilogueSweep(epilogue, slab.window(), kEpilogueRegisters).finish(slab);
  }
}

}  // namespace quark::ops
