#include "kernels/gemm/gemm.h"

#include <optional>

#include "kernels/gemm/mma.h"

namespace quark::kernels {
namespace {

/// This block's share of the sums of all the blocks that divide K.
Tile sum_over_splits(const Tile& partial, const TileCoord& share, const ClusterSum& exchange) {
  std::vector<std::vector<F32>> shares;
  for (int row = 0; row < partial.coord().rows; row += share.rows) {
    for (int column = 0; column < partial.coord().columns; column += share.columns)
      shares.push_back(
          partial.row_range(row, share.rows).column_range(column, share.columns).registers());
  }
  return Tile::from_registers(share, exchange.reduce(shares));
}

/// `of_rows` takes only whole bands of rows, so this picks a half of the warp's.
Source for_half_tiles(const Source& of_rows, const TileCoord& warp, I32 half) {
  return {[=](const TileCoord& coord) {
    const Tile both = of_rows.load({warp.row, coord.column, warp.rows, coord.columns});
    return Tile(coord, select(half == 0, both.fragment(0, 0)[0], both.fragment(1, 0)[0]));
  }};
}

Tile interleave_halves(const Tile& sum) {
  constexpr int kRun = kGluRun / kFragmentSize;
  const int half = sum.coord().column_fragments() / 2;
  return {sum.coord(), [&](int row, int column) {
            return sum.fragment(
                row, column / kRun % 2 * half + column / (2 * kRun) * kRun + column % kRun);
          }};
}

}  // namespace

void gemm(const GemmPlan& plan, const OperandA& a, const OperandB& b, const Epilogue& epilogue) {
  const auto tiles = plan.stage_tiles();
  std::optional<Boxes> boxes;
  if (plan.loader == kTma && plan.problem.has_boxes)
    boxes = a.boxes(tiles[kA].rows, plan.problem.taps);
  const Scheduler scheduler(
      plan, a.rows, b, boxes ? boxes->iterations : ceil_div(b.matrix.extent(1), tiles[kB].columns));
  const std::unique_ptr<Loader> loader =
      Loader::make(plan, scheduler, a, boxes ? &*boxes : nullptr, b);
  const SlicedK slicing = plan.slicing();
  std::optional<ClusterSum> exchange;
  if (plan.split_k > 1)
    exchange.emplace(scheduler.split(),
                     slicing.members * slicing.rows / slicing.share_rows() * ir::kWarpSize,
                     slicing.share_rows() * slicing.columns / plan.split_k / ir::kWarpSize);
  if (exchange || plan.loader == kTma) publish_mbarriers();
  let_next_kernel_start();

  // `wgmma`'s loop hides the loads of the rows' factors. `mma.sync`'s starts them ahead.
  const bool has_early_factors = plan.mma == MmaKind::kMmaSync && a.row_factors;
  const auto multiply_tile = plan.mma == MmaKind::kWgmma     ? multiply_by_wgmma
                             : plan.mma == MmaKind::kMmaSync ? multiply_by_mma_sync
                                                             : multiply_by_simdgroup;
  loader->run([&](I32 warp) {
    const I32 row = warp % plan.row_warps * slicing.rows;
    const I32 column = warp % slicing.members / plan.row_warps * slicing.columns;
    scheduler.for_each_job([&](const Job& job) {
      const TileCoord coord{job.row + row, job.column + column, slicing.rows, slicing.columns};
      const I32 split = scheduler.split().index();
      const TileCoord share = plan.shares_rows()
                                  ? coord.row_range(split * kFragmentSize, kFragmentSize)
                                  : slicing.share_of(coord).column_range(
                                        split * plan.share_columns(), plan.share_columns());
      const Source of_rows = plan.shares_rows() ? for_half_tiles({a.row_factors}, coord, split)
                                                : Source{a.row_factors};
      Epilogue whole = has_early_factors ? epilogue : multiply(of_rows) | epilogue;
      whole.columns = plan.problem.epilogue_columns;
      loader->begin(job);
      begin_phase(Phase::kFirstLoads);
      std::optional<Requantizer> requantizer;
      if (a.block_scales.scales) requantizer.emplace(a.block_scales, coord, job.first_iteration);
      const Tile factors = has_early_factors ? a.row_factors(share) : Tile(share, 1);
      EpilogueSweep sweep(whole, share);
      Tile sum = multiply_tile({plan, *loader, scheduler.iterations(), coord, row, column, sweep,
                                requantizer ? &*requantizer : nullptr});
      begin_phase(Phase::kEpilogue);
      loader->end();
      if (b.rows.is_glu && plan.loader == kTma) sum = interleave_halves(sum);
      slicing.add_up(sum, loader->room(), [&](const Tile& own) {
        const Tile total = exchange ? sum_over_splits(own, share, *exchange) : own;
        const int beside_sums =
            kRegistersBesideEpilogue - static_cast<int>(total.registers().size());
        sweep.finish(total * factors, plan.mma == MmaKind::kWgmma ? plan.final_registers()
                                      : plan.loader == kCpAsync   ? beside_sums
                                                                  : 0);
      });
    });
  });
}

}  // namespace quark::kernels
