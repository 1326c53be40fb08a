#include "ops/product/warpgroup_loop.h"

#include <algorithm>

#include "lang/kernel.h"
#include "lang/tensor_pipeline.h"
#include "lang/warpgroup_matrix.h"
#include "ops/search_space.h"

namespace quark::ops {

using namespace lang;

namespace {

/// For addresses, and for the epilogue's own arithmetic.
constexpr int kWorkingRegisters = 40;

Roles roles_of(const WarpgroupLoop& loop) {
  const int warpgroups = loop.tile_rows / kWarpgroupRows;
  return {warpgroups, /*donate_registers=*/warpgroups > 1 && loop.tile_columns > 128};
}

int cluster_size(const WarpgroupLoop& loop) { return loop.sharers * loop.splits; }

int share_registers(const WarpgroupLoop& loop) { return loop.tile_columns / loop.splits / 2; }

int spare_registers(const WarpgroupLoop& loop) {
  return roles_of(loop).consumer_registers(loop.resident) - loop.tile_columns / 2 -
         kWorkingRegisters;
}

int stages_that_fit(const WarpgroupLoop& loop, const ir::Target& target) {
  const int inbox = ClusterSum::shared_bytes(loop.splits, roles_of(loop).consumer_threads(),
                                             share_registers(loop));
  return TensorPipeline::stages_that_fit((loop.tile_rows + loop.tile_columns) * kStepBytes, inbox,
                                         loop.resident, target);
}

bool suits(const WarpgroupLoop& loop, const ProductProblem& problem, const ir::Target& target) {
  return ceil_div(problem.rows, loop.tile_rows) % loop.sharers == 0 &&
         loop.tile_columns / loop.splits >= problem.epilogue_columns &&
         loop.tile_columns / cluster_size(loop) >= kFragmentSize &&
         problem.steps() % loop.splits == 0 &&
         (loop.resident == 1 || !roles_of(loop).donate_registers) && spare_registers(loop) >= 0 &&
         stages_that_fit(loop, target) >= 3;
}

/// In cycles, roughly.
double estimated_cost(const WarpgroupLoop& loop, const ProductProblem& problem,
                      const ir::Target& target) {
  const int blocks = ceil_div(problem.rows, loop.tile_rows) *
                     ceil_div(problem.columns, loop.tile_columns) * loop.splits;
  const double area = loop.tile_rows * loop.tile_columns;
  const double multiplying = area / 32;
  // A multiprocessor takes in 64 bytes a cycle, whether or not another shares them.
  const double receiving = 2.0 * (loop.tile_rows + loop.tile_columns);
  const double step = std::max(multiplying, receiving) * (loop.sharers > 1 ? 0.98 : 1);
  const double exchanging = loop.splits > 1 ? 3500 : 0;
  const double ends = exchanging + area / loop.splits / 12 + 1000;
  const int waves = target.waves(blocks, cluster_size(loop));
  // Blocks that start early settle wherever there is room, and so unevenly.
  const double crowding = loop.resident > 1 ? 1.1 * round_up(waves, loop.resident) : waves;
  return crowding * problem.steps() / loop.splits * step + ceil_div(waves, loop.resident) * ends;
}

/// This block's share of the sums of all splits.
Tile sum_over_splits(const Tile& partial, const Window& share, const ClusterSum& exchange) {
  std::vector<std::vector<F32>> shares;
  for (int first = 0; first < partial.window().columns; first += share.columns) {
    shares.push_back(partial.column_range(first, share.columns).registers());
  }
  return Tile::from_registers(share, exchange.reduce(shares));
}

}  // namespace

WarpgroupLoop WarpgroupLoop::choose(const ProductProblem& problem, const ir::Target& target) {
  WarpgroupLoop loop;
  const SearchSpace space{problem.name(),
                          {{"tile_rows", &loop.tile_rows, {64, 128}},
                           {"tile_columns", &loop.tile_columns, {16, 32, 64, 128, 256}},
                           {"sharers", &loop.sharers, {1, 2}},
                           {"splits", &loop.splits, {1, 2, 4}},
                           {"resident", &loop.resident, {1, 2, 3}}},
                          [&] { return suits(loop, problem, target); },
                          [&] { return estimated_cost(loop, problem, target); }};
  space.choose();
  return loop;
}

void WarpgroupLoop::build(const Feed& feed, const Epilogue& epilogue) const {
  const Roles roles = roles_of(*this);
  // Rows vary fastest, so the blocks that need the same weights run at the same time.
  set_geometry({.blocks = {cluster_size(*this), ceil_div(feed.rows, tile_rows) / sharers,
                           ceil_div(feed.weight.extent(0), tile_columns)},
                .threads = roles.threads(),
                .cluster = cluster_size(*this),
                .min_resident = resident});
  const BlockGroup above{sharers, 1};
  const BlockGroup split{splits, sharers};
  const I32 block_row = (block_index(1) * sharers + above.index()) * tile_rows;
  const I32 block_column = block_index(2) * tile_columns;

  const DType dtype = feed.weight.dtype;
  const int step_depth = kStepBytes / size_of(dtype);
  const int steps = feed.steps / splits;
  const int stages = std::min(steps, stages_that_fit(*this, target()));
  const SharedTile lefts = SharedTile::allocate(dtype, tile_rows, step_depth, stages);
  const SharedTile rights = SharedTile::allocate(dtype, tile_columns, step_depth, stages);
  const TensorPipeline pipeline(stages, roles.consumer_warpgroups, above);
  const ClusterSum exchange(split, roles.consumer_threads(), share_registers(*this));
  publish_mbarriers();
  let_next_kernel_start();

  const auto produce = [&] {
    const MappedTensor right_map = feed.weight.mapped_by_rows(tile_columns / sharers);
    const I32 first_step = split.index() * steps;
    const auto fetch_right = [&](I32 step) {
      pipeline.acquire(step, lefts.bytes() + rights.bytes());
      pipeline.start_copy(step, rights, right_map,
                          {feed.weight_column(first_step + step), block_column}, above);
    };
    const auto fetch_left = [&](I32 step) {
      feed.left(block_row, first_step + step, [&](const Box& box) {
        pipeline.start_copy(step, lefts, box.tensor, box.corner, {});
      });
    };
    const int early = feed.constant_weight ? stages : 0;
    for (const MappedTensor& map : feed.left_maps) prefetch(map);
    for_range(0, early, fetch_right);
    wait_for_previous_kernel();
    for_range(0, early, fetch_left);
    for_range(early, steps, [&](I32 step) {
      fetch_right(step);
      fetch_left(step);
    });
    prefetch_share(feed.upcoming);
  };

  const auto consume = [&](I32 warp) {
    const Window window{block_row + warp * kRowsPerWarp, block_column, kRowsPerWarp, tile_columns};
    const int share_columns = tile_columns / splits;
    const Window share = window.column_range(split.index() * share_columns, share_columns);
    wait_for_previous_kernel();
    EpilogueSweep sweep(epilogue, share, spare_registers(*this));

    const I32 own_rows = warp / kWarpsPerWarpgroup * kWarpgroupRows;
    Tile sum = Tile::zeros(window);
    for_range(0, steps, carry(sum), [&](I32 step) {
      const I32 stage = pipeline.stage_of(step);
      pipeline.wait(step);
      start_multiply_add(sum, lefts.stage(stage).row_range(own_rows, kWarpgroupRows),
                         rights.stage(stage));
      wait_for_products(1);
      pipeline.release(step - 1, steps);
    });
    wait_for_products(0);
    sweep.finish(sum_over_splits(sum, share, exchange));
  };
  roles.run(produce, consume);
}

}  // namespace quark::ops
