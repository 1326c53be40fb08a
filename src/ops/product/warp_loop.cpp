#include "ops/product/warp_loop.h"

#include <optional>
#include <utility>

#include "lang/async_pipeline.h"
#include "lang/kernel.h"
#include "lang/sync.h"
#include "lang/warp_matrix.h"
#include "ops/block_scales_kernel.h"

namespace quark::ops {

using namespace lang;

namespace {

constexpr int kSlicesPerStep = kStepBytes / kSliceBytes;
constexpr int kSlicesPerBlockScale = kColumnsPerBlockScale / kSliceBytes;

class Kernel {
 public:
  Kernel(const WarpLoop& loop, const WarpFeed& feed)
      : loop_(loop),
        feed_(feed),
        teams_(loop.warp_teams()),
        pipeline_(loop.stages),
        room_(shared_buffer(DType::kU8, loop.shared_bytes(), kStepBytes)),
        step_columns_(kStepBytes / size_of(loop.dtype)),
        own_slices_(kSlicesPerStep / loop.teams),
        block_row_(block_index(0) * loop.tile_rows),
        block_column_(block_index(1) * loop.tile_columns),
        warp_row_(teams_.member() % loop.row_warps * teams_.rows),
        warp_column_(teams_.member() / loop.row_warps * teams_.columns) {}

  void run(const Epilogue& epilogue) {
    const Window window{block_row_ + warp_row_, block_column_ + warp_column_, teams_.rows,
                        teams_.columns};
    const Window share = teams_.share_of(window);
    start();
    // The epilogue's first loads take their time while the first stage fills.
    const Tile factors = feed_.row_factors ? feed_.row_factors(share) : Tile(share, 1);
    EpilogueSweep sweep(epilogue, share);
    sweep.prepare_until(sweep.parts_within(kRegistersBesideEpilogue - loop_.registers()));
    const Tile sum = multiply(window);
    const auto spare_beside = [](const Tile& tile) {
      return kRegistersBesideEpilogue - static_cast<int>(tile.registers().size());
    };
    sweep.prepare_until(sweep.parts_within(spare_beside(sum)));
    AsyncPipeline::drain();
    teams_.add_up(sum, room_,
                  [&](const Tile& total) { sweep.finish(total * factors, spare_beside(total)); });
  }

 private:
  /// What the loop, and then the sums alone, may share with prepared parts of the epilogue.
  static constexpr int kRegistersBesideEpilogue = 176;

  struct Stage {
    SharedTile left;
    SharedTile right;
    SharedTile scales;
  };

  struct Slice {
    PackedTile left;
    PackedTile right;
  };

  Stage stage_at(I32 index) const {
    const Pointer start = room_.advanced(index, int64_t{loop_.stage_rows()} * kStepBytes);
    const auto rows = [&](DType dtype, int first, int end) {
      return SharedTile{(start + first * kStepBytes).as(dtype), end - first,
                        kStepBytes / size_of(dtype)};
    };
    const int operand_rows = loop_.tile_rows + loop_.tile_columns;
    return {rows(loop_.dtype, 0, loop_.tile_rows), rows(loop_.dtype, loop_.tile_rows, operand_rows),
            rows(DType::kF32, operand_rows, loop_.stage_rows())};
  }

  void add_left(Copies& copies, I32 step, const Stage& stage) const {
    copies.add(stage.left, feed_.left, block_row_, step * step_columns_);
    if (!feed_.left_scales) return;
    copies.add(stage.scales, gather_from(block_scale_rows(feed_.left_scales)),
               block_row_ / kRowsPerSquareBlock, step * stage.scales.columns);
  }

  void add_weights(Copies& copies, I32 step, const Stage& stage) const {
    copies.add(stage.right, feed_.right(block_row_), block_column_, step * step_columns_);
  }

  void start() const {
    const bool weights_first = feed_.constant_weight && target().has(ir::Capability::kClusters);
    Copies early;
    for (int step = 0; weights_first && step < pipeline_.ahead(); ++step)
      add_weights(early, step, stage_at(step));
    early.start();
    wait_for_previous_kernel();
    pipeline_.start([&](int step) {
      Copies copies;
      if (!weights_first) add_weights(copies, step, stage_at(step));
      add_left(copies, step, stage_at(step));
      copies.start();
    });
  }

  /// `index` counts through this team's slices of the current step.
  Slice load_slice(int index) const {
    const Stage stage = stage_at(pipeline_.stage());
    const I32 slice = teams_.team() * own_slices_ + index;
    return {load_left(stage.left.row_range(warp_row_, teams_.rows), slice),
            load_right(stage.right.row_range(warp_column_, teams_.columns), slice)};
  }

  /// Each slice is loaded while the one before is multiplied, even across a step's barrier.
  Slice take(int index, Slice& next, const Copies& copies) {
    const bool is_last = index + 1 == own_slices_;
    Slice taken = is_last ? next : std::exchange(next, load_slice(index + 1));
    // The copies go with the first half of the slices, unless the very next step needs them.
    const int shares = loop_.stages > 2 ? own_slices_ / 2 : 1;
    if (index < shares) copies.start(index, shares);
    if (is_last) {
      pipeline_.advance();
      next = load_slice(0);
    }
    return taken;
  }

  void add_runs(Tile& sum, Slice& next, const Copies& copies) {
    const int length = feed_.left_scales ? kSlicesPerBlockScale : own_slices_;
    for (int first = 0; first < own_slices_; first += length) {
      std::optional<Tile> scales;
      if (feed_.left_scales) {
        scales =
            load_block_scales(stage_at(pipeline_.stage()).scales, warp_row_ / kRowsPerSquareBlock,
                              (teams_.team() * own_slices_ + first) / length, sum.window());
      }
      Run run(sum.window(), loop_.dtype);
      for (int index = first; index < first + length; ++index) {
        const auto [left, right] = take(index, next, copies);
        run.multiply_add(left, right);
      }
      sum = sum + (scales ? run.total() * *scales : run.total());
    }
  }

  Tile multiply(const Window& window) {
    Tile sum = Tile::zeros(window);
    pipeline_.wait();
    Slice next = load_slice(0);
    const int steps = ceil_div(feed_.weight.extent(1), step_columns_);
    for_range(0, steps, carry(sum, next.left, next.right, pipeline_), [&](I32 step) {
      Copies copies;
      add_weights(copies, step + pipeline_.ahead(), stage_at(pipeline_.spare()));
      add_left(copies, step + pipeline_.ahead(), stage_at(pipeline_.spare()));
      if (loop_.has_runs) {
        add_runs(sum, next, copies);
        return;
      }
      for (int index = 0; index < own_slices_; ++index) {
        const auto [left, right] = take(index, next, copies);
        multiply_add(sum, left, right);
      }
    });
    return sum;
  }

  const WarpLoop& loop_;
  const WarpFeed& feed_;
  WarpTeams teams_;
  AsyncPipeline pipeline_;
  Pointer room_;  // For the stages, and then for the teams' sums.
  int step_columns_;
  int own_slices_;
  I32 block_row_;
  I32 block_column_;
  I32 warp_row_;  // Within the block's tile.
  I32 warp_column_;
};

}  // namespace

void WarpLoop::build(const WarpFeed& feed, const Epilogue& epilogue) const {
  set_grid({ceil_div(feed.rows, tile_rows), ceil_div(feed.columns(), tile_columns), 1},
           warp_teams().warps() * ir::kWarpSize);
  Kernel kernel(*this, feed);
  let_next_kernel_start();
  if (!feed.skips_tiles) return kernel.run(epilogue);
  wait_for_previous_kernel();
  if_then(feed.weight_rows.matrix_of(block_index(0) * tile_rows) >= 0,
          [&] { kernel.run(epilogue); });
}

}  // namespace quark::ops
