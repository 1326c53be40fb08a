#include "kernels/gemm/simdgroup_loop.h"

#include <algorithm>

#include "lang/kernel.h"
#include "lang/simd_matrix.h"
#include "lang/staged_tile.h"
#include "quark/lang/control.h"
#include "tuning/search_space.h"

namespace quark::kernels {

using namespace lang;

namespace {

bool suits(const SimdgroupLoop& loop, const GemmProblem& problem, const ir::Target& target) {
  const int least_columns = std::max(16, problem.epilogue_columns);
  const int warps = loop.row_warps * loop.column_warps;
  return loop.warp_rows() >= 16 && loop.warp_columns() >= least_columns &&
         loop.warp_rows() * loop.warp_columns() <= 16 * std::max(64, least_columns) && warps >= 2 &&
         warps <= 8 && (problem.group_rows == 0 || loop.tile_rows == problem.group_rows) &&
         StagedTile::bytes(problem.dtype, loop.tile_rows + loop.tile_columns, kSimdDepth) <=
             target.max_shared_bytes;
}

/// Counts an iteration's work on the busiest core. The weights are not fitted to any Mac.
double estimated_cost(const SimdgroupLoop& loop, const GemmProblem& problem,
                      const ir::Target& target) {
  const int blocks = ceil_div(problem.m, loop.tile_rows) * ceil_div(problem.n, loop.tile_columns);
  const double area = loop.tile_rows * loop.tile_columns;
  const double fetched = loop.tile_rows + loop.tile_columns;
  const double read = loop.tile_rows * loop.column_warps + loop.tile_columns * loop.row_warps;
  return target.waves(blocks, 1) * (area + 8 * fetched + 2 * read);
}

void run_block(const SimdgroupLoop& loop, const OperandA& a, const Gather& a_chunks,
               const OperandB& b, const Epilogue& epilogue) {
  const I32 block_row = block_index(0) * loop.tile_rows;
  const I32 block_column = block_index(1) * loop.tile_columns;
  const I32 warp_row = warp_index() % loop.row_warps * loop.warp_rows();
  const I32 warp_column = warp_index() / loop.row_warps * loop.warp_columns();
  const Window window{block_row + warp_row, block_column + warp_column, loop.warp_rows(),
                      loop.warp_columns()};

  StagedTile a_tile(b.matrix.dtype, loop.tile_rows, kSimdDepth);
  StagedTile b_tile(b.matrix.dtype, loop.tile_columns, kSimdDepth);
  const auto fetch = [&](I32 iteration) {
    a_tile.fetch(a_chunks, block_row, iteration * kSimdDepth);
    b_tile.fetch(b.chunks(block_row), block_column, iteration * kSimdDepth);
  };

  Tile sum = Tile::zeros(window);
  fetch(0);
  for_range(0, ceil_div(b.matrix.extent(1), kSimdDepth), carry(sum, a_tile, b_tile),
            [&](I32 iteration) {
              a_tile.publish();
              b_tile.publish();
              sync_block();
              fetch(iteration + 1);
              multiply_add(
                  sum, load_simd_left(a_tile.matrix(), {warp_row, 0, window.rows, kSimdDepth}),
                  load_simd_right(b_tile.matrix(), {warp_column, 0, window.columns, kSimdDepth}));
              sync_block();
            });
  if (a.row_factors) sum = sum * a.row_factors(window);
  EpilogueSweep(epilogue, window).finish(sum, /*spare_registers=*/0);
}

}  // namespace

SimdgroupLoop SimdgroupLoop::choose(const GemmProblem& problem, const ir::Target& target) {
  SimdgroupLoop loop;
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

void SimdgroupLoop::build(const OperandA& a, const OperandB& b, const Epilogue& epilogue) const {
  const Gather a_chunks = a.chunks();
  set_grid({ceil_div(a.rows, tile_rows), ceil_div(b.columns(), tile_columns), 1},
           row_warps * column_warps * ir::kWarpSize);
  const Bool is_used =
      b.skips_tiles ? b.rows.matrix_of(block_index(0) * tile_rows) >= 0 : Bool(true);
  if_then(is_used, [&] { run_block(*this, a, a_chunks, b, epilogue); });
}

}  // namespace quark::kernels
