#include "kernels/gemm/mma_sync_loop.h"

#include <optional>
#include <utility>

#include "kernels/block_scales_kernel.h"
#include "lang/async_pipeline.h"
#include "lang/kernel.h"
#include "lang/sync.h"
#include "lang/warp_matrix.h"

namespace quark::kernels {

using namespace lang;

namespace {

constexpr int kSlicesPerIteration = kIterationBytes / kSliceBytes;
constexpr int kSlicesPerBlockScale = kColumnsPerBlockScale / kSliceBytes;

class Kernel {
 public:
  Kernel(const MmaSyncLoop& loop, const OperandA& a, Gather a_chunks, const OperandB& b)
      : loop_(loop),
        a_(a),
        a_chunks_(std::move(a_chunks)),
        b_(b),
        teams_(loop.warp_teams()),
        pipeline_(loop.stages),
        room_(shared_buffer(DType::kU8, loop.shared_bytes(), kIterationBytes)),
        k_per_iteration_(kIterationBytes / size_of(loop.dtype)),
        own_slices_(kSlicesPerIteration / loop.sliced_k),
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
    const Tile factors = a_.row_factors ? a_.row_factors(share) : Tile(share, 1);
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
    SharedTile a;
    SharedTile b;
    SharedTile scales;
  };

  struct Slice {
    PackedTile a;
    PackedTile b;
  };

  Stage stage_at(I32 index) const {
    const Pointer start = room_.advanced(index, int64_t{loop_.stage_rows()} * kIterationBytes);
    const auto rows = [&](DType dtype, int first, int end) {
      return SharedTile{(start + first * kIterationBytes).as(dtype), end - first,
                        kIterationBytes / size_of(dtype)};
    };
    const int operand_rows = loop_.tile_rows + loop_.tile_columns;
    return {rows(loop_.dtype, 0, loop_.tile_rows), rows(loop_.dtype, loop_.tile_rows, operand_rows),
            rows(DType::kF32, operand_rows, loop_.stage_rows())};
  }

  void add_a(Copies& copies, I32 iteration, const Stage& stage) const {
    copies.add(stage.a, a_chunks_, block_row_, iteration * k_per_iteration_);
    if (!a_.block_scales) return;
    copies.add(stage.scales, gather_from(block_scale_rows(a_.block_scales)),
               block_row_ / kRowsPerSquareBlock, iteration * stage.scales.columns);
  }

  void add_b(Copies& copies, I32 iteration, const Stage& stage) const {
    copies.add(stage.b, b_.chunks(block_row_), block_column_, iteration * k_per_iteration_);
  }

  void start() const {
    const bool b_first = b_.is_constant && target().has(ir::Capability::kClusters);
    Copies early;
    for (int iteration = 0; b_first && iteration < pipeline_.ahead(); ++iteration)
      add_b(early, iteration, stage_at(iteration));
    early.start();
    wait_for_previous_kernel();
    pipeline_.start([&](int iteration) {
      Copies copies;
      if (!b_first) add_b(copies, iteration, stage_at(iteration));
      add_a(copies, iteration, stage_at(iteration));
      copies.start();
    });
  }

  /// `index` counts through this team's slices of the current iteration.
  Slice load_slice(int index) const {
    const Stage stage = stage_at(pipeline_.stage());
    const I32 slice = teams_.team() * own_slices_ + index;
    return {load_left(stage.a.row_range(warp_row_, teams_.rows), slice),
            load_right(stage.b.row_range(warp_column_, teams_.columns), slice)};
  }

  /// Each slice is loaded while the one before is multiplied, even across an iteration's barrier.
  Slice take(int index, Slice& next, const Copies& copies) {
    const bool is_last = index + 1 == own_slices_;
    Slice taken = is_last ? next : std::exchange(next, load_slice(index + 1));
    // The copies go with the first half of the slices, unless the very next iteration needs them.
    const int shares = loop_.stages > 2 ? own_slices_ / 2 : 1;
    if (index < shares) copies.start(index, shares);
    if (is_last) {
      pipeline_.advance();
      next = load_slice(0);
    }
    return taken;
  }

  void add_runs(Tile& sum, Slice& next, const Copies& copies) {
    const int length = a_.block_scales ? kSlicesPerBlockScale : own_slices_;
    for (int first = 0; first < own_slices_; first += length) {
      std::optional<Tile> scales;
      if (a_.block_scales) {
        scales =
            load_block_scales(stage_at(pipeline_.stage()).scales, warp_row_ / kRowsPerSquareBlock,
                              (teams_.team() * own_slices_ + first) / length, sum.window());
      }
      Run run(sum.window(), loop_.dtype);
      for (int index = first; index < first + length; ++index) {
        const auto [a, b] = take(index, next, copies);
        run.multiply_add(a, b);
      }
      sum = sum + (scales ? run.total() * *scales : run.total());
    }
  }

  Tile multiply(const Window& window) {
    Tile sum = Tile::zeros(window);
    pipeline_.wait();
    Slice next = load_slice(0);
    const int iterations = ceil_div(b_.matrix.extent(1), k_per_iteration_);
    for_range(0, iterations, carry(sum, next.a, next.b, pipeline_), [&](I32 iteration) {
      Copies copies;
      add_b(copies, iteration + pipeline_.ahead(), stage_at(pipeline_.spare()));
      add_a(copies, iteration + pipeline_.ahead(), stage_at(pipeline_.spare()));
      if (loop_.has_runs) {
        add_runs(sum, next, copies);
        return;
      }
      for (int index = 0; index < own_slices_; ++index) {
        const auto [a, b] = take(index, next, copies);
        multiply_add(sum, a, b);
      }
    });
    return sum;
  }

  const MmaSyncLoop& loop_;
  const OperandA& a_;
  Gather a_chunks_;
  const OperandB& b_;
  WarpTeams teams_;
  AsyncPipeline pipeline_;
  Pointer room_;  // For the stages, and then for the teams' sums.
  int k_per_iteration_;
  int own_slices_;
  I32 block_row_;
  I32 block_column_;
  I32 warp_row_;  // Within the block's tile.
  I32 warp_column_;
};

}  // namespace

void MmaSyncLoop::build(const OperandA& a, const OperandB& b, const Epilogue& epilogue) const {
  Gather a_chunks = a.chunks();
  set_grid({ceil_div(a.rows, tile_rows), ceil_div(b.columns(), tile_columns), 1},
           warp_teams().warps() * ir::kWarpSize);
  Kernel kernel(*this, a, std::move(a_chunks), b);
  let_next_kernel_start();
  if (!b.skips_tiles) return kernel.run(epilogue);
  wait_for_previous_kernel();
  if_then(b.rows.matrix_of(block_index(0) * tile_rows) >= 0, [&] { kernel.run(epilogue); });
}

}  // namespace quark::kernels
