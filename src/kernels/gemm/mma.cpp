#include "kernels/gemm/mma.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "kernels/row_parts_kernel.h"
#include "lang/latency.h"
#include "lang/simd_matrix.h"
#include "lang/warp_matrix.h"
#include "lang/warpgroup_matrix.h"

namespace quark::kernels {
namespace {

/// The MMAs of one iteration run while the next is awaited, unless their sums are promoted.
void take_wgmma_iterations(const WarpJob& job, int begin, int end, Tile& sum) {
  const GemmProblem& problem = job.plan.problem;
  const int columns = job.plan.tile_columns;
  const I32 own_rows = job.row / kWarpgroupRows * kWarpgroupRows;
  for_range(begin, end, carry(sum, job.loader), [&](I32 iteration) {
    job.loader.wait(iteration);
    const Loader::Stage stage = job.loader.stage();
    if (problem.promotes()) {
      const Tile run =
          start_multiply(sum.coord(), stage[kA].row_range(own_rows, kWarpgroupRows), stage[kB]);
      job.loader.advance();
      wait_for_wgmmas(0);
      job.loader.release();
      sum = sum + run;
      return;
    }
    for (int tap = 0; tap < problem.taps; ++tap) {
      start_multiply_add(sum,
                         stage[kA].row_range(own_rows + tap * problem.tap_rows, kWarpgroupRows),
                         stage[kB].row_range(tap * columns, columns));
    }
    wait_for_wgmmas(problem.taps);
    job.loader.release(iteration > 0);
    job.loader.advance();
  });
}

/// Each slice is loaded while the one before is multiplied, even across an iteration's barrier.
class MmaSyncLoop {
 public:
  explicit MmaSyncLoop(const WarpJob& job)
      : job_(job), plan_(job.plan), own_slices_(kIterationBytes / kSliceBytes / plan_.sliced_k) {}

  Tile run() {
    Tile sum = Tile::zeros(job_.coord);
    job_.loader.wait(0);
    next_ = load_slice(0);
    for_range(0, job_.iterations, carry(sum, next_, job_.loader), [&](I32 iteration) {
      if (plan_.problem.has_runs()) return add_runs(sum, iteration);
      for (int index = 0; index < own_slices_; ++index) {
        const Slice slice = take(iteration, index);
        plan_.problem.is_nvfp4 ? multiply_add_nvfp4(sum, slice, plan_.problem.dtype)
                               : multiply_add(sum, slice.a, slice.b);
      }
    });
    return plan_.problem.is_nvfp4 ? sum * nvfp4_correction(plan_.problem.dtype) : sum;
  }

 private:
  /// `index` counts through this group's slices of the current iteration.
  Slice load_slice(int index) const {
    Loader::Stage stage = job_.loader.stage();
    const I32 slice = plan_.slicing().group() * own_slices_ + index;
    for (const int part : {kA, kAScales})
      stage.at(part) = stage.at(part).row_range(job_.row, plan_.warp_rows());
    for (const int part : {kB, kBScales})
      stage.at(part) = stage.at(part).row_range(job_.column, plan_.warp_columns());
    if (plan_.problem.is_nvfp4) return load_nvfp4_slice(stage, slice);
    return {load_a(stage[kA], slice), load_b(stage[kB], slice)};
  }

  Slice take(I32 iteration, int index) {
    const bool is_last = index + 1 == own_slices_;
    Slice taken = is_last ? next_ : std::exchange(next_, load_slice(index + 1));
    // The copies go with the first half of the slices, unless the very next iteration needs them.
    const int shares = plan_.stages > 2 ? ceil_div(own_slices_, 2) : 1;
    if (index < shares) job_.loader.refill(iteration, index, shares);
    if (!is_last) return taken;
    job_.loader.advance();
    job_.loader.release();
    if_then(job_.loader.has(iteration + 1), carry(next_, job_.loader), [&] {
      job_.loader.wait(iteration + 1);
      next_ = load_slice(0);
    });
    return taken;
  }

  void add_runs(Tile& sum, I32 iteration) {
    const bool has_scales = plan_.problem.dtype == DType::kI8;
    const int length = has_scales ? kColumnsPerBlockScale / kSliceBytes : own_slices_;
    for (int first = 0; first < own_slices_; first += length) {
      std::optional<Tile> scales;
      if (has_scales) {
        scales = load_block_scales(job_.loader.stage()[kAScales], job_.row / kRowsPerSquareBlock,
                                   (plan_.slicing().group() * own_slices_ + first) / length,
                                   sum.coord());
      }
      Run run(sum.coord(), plan_.problem.dtype);
      for (int index = first; index < first + length; ++index) {
        const Slice slice = take(iteration, index);
        run.multiply_add(slice.a, slice.b);
      }
      sum = sum + (scales ? run.total() * *scales : run.total());
    }
  }

  const WarpJob& job_;
  const GemmPlan& plan_;
  int own_slices_;
  Slice next_;
};

}  // namespace

Tile multiply_by_wgmma(const WarpJob& job) {
  // A warp that starts many loads at once stalls, so a large tile's epilogue gets its operands in
  // several legs of the loop. A small tile's loop is too short to wait for the last.
  constexpr int kAreaPerLeg = 64 * 64;
  const int parts_ahead = job.sweep.parts_within(job.plan.spare_registers());
  const int legs = std::max(1, std::min({job.plan.tile_rows * job.plan.tile_columns / kAreaPerLeg,
                                         parts_ahead, job.iterations}));
  Tile sum = Tile::zeros(job.coord);
  for (int leg = 0; leg < legs; ++leg) {
    hide_latency([&] { job.sweep.prepare_until(parts_ahead * (leg + 1) / legs); },
                 [&] {
                   take_wgmma_iterations(job, job.iterations * leg / legs,
                                         job.iterations * (leg + 1) / legs, sum);
                 });
  }
  if (!job.plan.problem.promotes()) {
    wait_for_wgmmas(0);
    job.loader.release();
  }
  return sum;
}

Tile multiply_by_mma_sync(const WarpJob& job) {
  // The epilogue's first loads take their time while the first stage fills.
  const int budget = kRegistersBesideEpilogue - (job.plan.loader == kTma ? 48 : 0);
  job.sweep.prepare_until(job.sweep.parts_within(budget - job.plan.registers()));
  Tile sum = MmaSyncLoop(job).run();
  job.sweep.prepare_until(
      job.sweep.parts_within(budget - static_cast<int>(sum.registers().size())));
  return sum;
}

Tile multiply_by_simdgroup(const WarpJob& job) {
  Tile sum = Tile::zeros(job.coord);
  for_range(0, job.iterations, carry(sum, job.loader), [&](I32 iteration) {
    job.loader.wait(iteration);
    const Loader::Stage stage = job.loader.stage();
    multiply_add(sum, load_simd_a(stage[kA], {job.row, 0, job.coord.rows, kSimdK}),
                 load_simd_b(stage[kB], {job.column, 0, job.coord.columns, kSimdK}));
    job.loader.advance();
    job.loader.release();
  });
  return sum;
}

}  // namespace quark::kernels
