#include "ops/product/simd_loop.h"

#include <algorithm>

#include "lang/kernel.h"
#include "lang/simd_matrix.h"
#include "lang/staged_tile.h"
#include "quark/lang/control.h"
#include "tuning/search_space.h"

namespace quark::ops {

using namespace lang;

namespace {

bool suits(const SimdLoop& loop, const ProductProblem& problem, const ir::Target& target) {
  const int least_columns = std::max(16, problem.epilogue_columns);
  const int warps = loop.row_warps * loop.column_warps;
  return loop.warp_rows() >= 16 && loop.warp_columns() >= least_columns &&
         loop.warp_rows() * loop.warp_columns() <= 16 * std::max(64, least_columns) && warps >= 2 &&
         warps <= 8 && (problem.group_rows == 0 || loop.tile_rows == problem.group_rows) &&
         StagedTile::bytes(problem.dtype, loop.tile_rows + loop.tile_columns, kSimdDepth) <=
             target.max_shared_bytes;
}

/// Counts a step's work on the busiest core. The weights are not fitted to any Mac.
double estimated_cost(const SimdLoop& loop, const ProductProblem& problem,
                      const ir::Target& target) {
  const int blocks =
      ceil_div(problem.rows, loop.tile_rows) * ceil_div(problem.columns, loop.tile_columns);
  const double products = loop.tile_rows * loop.tile_columns;
  const double fetched = loop.tile_rows + loop.tile_columns;
  const double read = loop.tile_rows * loop.column_warps + loop.tile_columns * loop.row_warps;
  return target.waves(blocks, 1) * (products + 8 * fetched + 2 * read);
}

void run_block(const SimdLoop& loop, const WarpFeed& feed, const Epilogue& epilogue) {
  const I32 block_row = block_index(0) * loop.tile_rows;
  const I32 block_column = block_index(1) * loop.tile_columns;
  const I32 warp_row = warp_index() % loop.row_warps * loop.warp_rows();
  const I32 warp_column = warp_index() / loop.row_warps * loop.warp_columns();
  const Window window{block_row + warp_row, block_column + warp_column, loop.warp_rows(),
                      loop.warp_columns()};

  StagedTile left(feed.weight.dtype, loop.tile_rows, kSimdDepth);
  StagedTile right(feed.weight.dtype, loop.tile_columns, kSimdDepth);
  const auto fetch = [&](I32 step) {
    left.fetch(feed.left, block_row, step * kSimdDepth);
    right.fetch(feed.right(block_row), block_column, step * kSimdDepth);
  };

  Tile sum = Tile::zeros(window);
  fetch(0);
  for_range(0, ceil_div(feed.weight.extent(1), kSimdDepth), carry(sum, left, right), [&](I32 step) {
    left.publish();
    right.publish();
    sync_block();
    fetch(step + 1);
    multiply_add(sum, load_simd_left(left.matrix(), {warp_row, 0, window.rows, kSimdDepth}),
                 load_simd_right(right.matrix(), {warp_column, 0, window.columns, kSimdDepth}));
    sync_block();
  });
  if (feed.row_factors) sum = sum * feed.row_factors(window);
  EpilogueSweep(epilogue, window).finish(sum, /*spare_registers=*/0);
}

}  // namespace

SimdLoop SimdLoop::choose(const ProductProblem& problem, const ir::Target& target) {
  SimdLoop loop;
  const tuning::SearchSpace space{problem.name(),
                                  {{"tile_rows", &loop.tile_rows, {32, 64, 128}},
                                   {"tile_columns", &loop.tile_columns, {16, 32, 64, 128}},
                                   {"row_warps", &loop.row_warps, {1, 2, 4, 8}},
                                   {"column_warps", &loop.column_warps, {1, 2, 4}}},
                                  [&] { return suits(loop, problem, target); },
                                  [&] { return estimated_cost(loop, problem, target); }};
  space.choose();
  return loop;
}

void SimdLoop::build(const WarpFeed& feed, const Epilogue& epilogue) const {
  set_grid({ceil_div(feed.rows, tile_rows), ceil_div(feed.columns(), tile_columns), 1},
           row_warps * column_warps * ir::kWarpSize);
  const Bool is_used =
      feed.skips_tiles ? feed.weight_rows.matrix_of(block_index(0) * tile_rows) >= 0 : Bool(true);
  if_then(is_used, [&] { run_block(*this, feed, epilogue); });
}

}  // namespace quark::ops
