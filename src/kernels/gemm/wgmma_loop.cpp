#include "kernels/gemm/wgmma_loop.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "kernels/gemm/steps.h"
#include "lang/kernel.h"
#include "lang/latency.h"
#include "lang/tma_pipeline.h"
#include "lang/warpgroup_matrix.h"
#include "tuning/search_space.h"

namespace quark::kernels {

using namespace lang;

namespace {

using State = TmaPipeline::State;

/// For addresses, and for the epilogue's own arithmetic.
constexpr int kWorkingRegisters = 40;
/// With fewer to spare, a loop that promotes its sums spills them.
constexpr int kPromotingRegisters = 8;

Roles roles_of(const WgmmaLoop& loop) {
  const int warpgroups = loop.tile_rows / kWarpgroupRows;
  return {warpgroups, /*donate_registers=*/warpgroups > 1 && loop.tile_columns > 64,
          /*producers=*/2};
}

int cluster_size(const WgmmaLoop& loop) { return loop.multicast * loop.split_k; }

int share_registers(const WgmmaLoop& loop) { return loop.tile_columns / loop.split_k / 2; }

int spare_registers(const WgmmaLoop& loop) {
  const int sums = (loop.promotes ? 2 : 1) * loop.tile_columns / 2;
  return roles_of(loop).consumer_registers() - sums - kWorkingRegisters;
}

int stages_that_fit(const WgmmaLoop& loop, const ir::Target& target) {
  const int inbox = ClusterSum::shared_bytes(loop.split_k, roles_of(loop).consumer_threads(),
                                             share_registers(loop));
  return TmaPipeline::stages_that_fit(
      (loop.a_rows() + loop.taps * loop.tile_columns) * kIterationBytes, inbox, target);
}

/// A job is the tiles that one cluster makes at once. A cluster stays to take several in turn, so
/// that it fetches for one during the epilogue of another, unless its blocks exchange sums.
struct Schedule {
  Schedule(const WgmmaLoop& loop, int rows, int columns, const ir::Target& target)
      : jobs_down(ceil_div(rows, loop.tile_rows) / loop.multicast),
        jobs(jobs_down * ceil_div(columns, loop.tile_columns)),
        turns(loop.split_k > 1 ? 1 : ceil_div(jobs, target.multiprocessors / loop.multicast)),
        clusters(ceil_div(jobs, turns)) {}

  int jobs_down;
  int jobs;
  int turns;
  int clusters;
};

bool suits(const WgmmaLoop& loop, const GemmProblem& problem, const ir::Target& target) {
  // The widths in between are for GEMMs that the others would leave with a thin last wave.
  const bool is_offered =
      std::has_single_bit(static_cast<unsigned>(loop.tile_columns)) ||
      (problem.n > 256 && problem.n % 256 != 0 && !problem.gathers && loop.taps == 1 &&
       loop.tile_columns % (loop.split_k * std::max(problem.epilogue_columns, 32)) == 0);
  return is_offered && ceil_div(problem.m, loop.tile_rows) % loop.multicast == 0 &&
         loop.tile_columns / loop.split_k >= problem.epilogue_columns &&
         loop.tile_columns / cluster_size(loop) >= kFragmentSize &&
         problem.iterations() % loop.split_k == 0 &&
         (loop.multicast == 1 || problem.streams_weights) &&
         spare_registers(loop) >= (loop.promotes ? kPromotingRegisters : 0) &&
         stages_that_fit(loop, target) >= 3;
}

/// In cycles, roughly. The constants are fitted to the production cases on an H200.
double estimated_cost(const WgmmaLoop& loop, const GemmProblem& problem, const ir::Target& target) {
  const int blocks =
      ceil_div(problem.m, loop.tile_rows) * ceil_div(problem.n, loop.tile_columns) * loop.split_k;
  const int waves = target.waves(blocks, cluster_size(loop));
  const double area = loop.tile_rows * loop.tile_columns;

  const double multiplying = loop.taps * area / 23;
  // A multiprocessor takes in 64 bytes a cycle, whether or not another shares them.
  const double receiving = 2.0 * (loop.a_rows() + loop.taps * loop.tile_columns);
  const double reading_l2 =
      (loop.a_rows() + 1.0 * loop.taps * loop.tile_columns / loop.multicast) * blocks / waves / 54;
  // A warpgroup that promotes waits for its own MMAs before it starts the next.
  const double waiting = 187 + (loop.promotes ? multiplying * kWarpgroupRows / loop.tile_rows : 0);
  // Nearly the largest of the four, but more where two come close.
  double powers = 0;
  for (const double limit : {multiplying, receiving, reading_l2, waiting})
    powers += std::pow(limit, 8);
  const double iteration = std::pow(powers, 1.0 / 8);

  const double share = area / loop.split_k;
  const double exchanging = loop.split_k > 1 ? 340 + 0.32 * (area - share) : 0;
  return waves * (iteration * problem.iterations() / loop.split_k + exchanging) +
         share / 15 * (1 + 0.07 * (waves - 1));
}

/// This block's share of the sums of all the blocks that divide K.
Tile sum_over_splits(const Tile& partial, const Window& share, const ClusterSum& exchange) {
  std::vector<std::vector<F32>> shares;
  for (int first = 0; first < partial.window().columns; first += share.columns) {
    shares.push_back(partial.column_range(first, share.columns).registers());
  }
  return Tile::from_registers(share, exchange.reduce(shares));
}

Tile interleave_halves(const Tile& sum) {
  constexpr int kRun = kGluRun / kFragmentSize;
  const int half = sum.window().column_fragments() / 2;
  return {sum.window(), [&](int row, int column) {
            return sum.fragment(
                row, column / kRun % 2 * half + column / (2 * kRun) * kRun + column % kRun);
          }};
}

class Kernel {
 public:
  Kernel(const WgmmaLoop& loop, const Schedule& schedule, const Boxes& a, const OperandB& b)
      : loop_(loop),
        schedule_(schedule),
        a_(a),
        b_(b),
        above_{loop.multicast, 1},
        split_{loop.split_k, loop.multicast},
        iterations_(a.iterations / loop.split_k),
        stages_(std::min(iterations_ * schedule.turns, stages_that_fit(loop, target()))),
        a_tiles_(allocate(loop.a_rows())),
        b_tiles_(allocate_b_tiles()),
        pipeline_(stages_, roles_of(loop).producers, roles_of(loop).consumer_warpgroups, above_),
        exchange_(split_, roles_of(loop).consumer_threads(), share_registers(loop)) {
    publish_mbarriers();
    let_next_kernel_start();
  }

  void fetch_b() const {
    // A gated GEMM's two halves come in a copy each, and are interleaved in registers.
    const int halves = b_.rows.is_glu ? 2 : 1;
    const int rows = loop_.tile_columns / halves;
    const MappedTensor map =
        mapped_by_rows(b_.matrix, rows / loop_.multicast).streamed(loop_.streams_weights);
    if (!b_.is_constant) wait_for_previous_kernel();
    for_each_iteration([&](const Tiling& tile, I32 iteration, const State& state) {
      pipeline_.acquire(state, loop_.taps * b_tiles_.front().bytes());
      for (int tap = 0; tap < loop_.taps; ++tap) {
        for (int half = 0; half < halves; ++half) {
          SharedTile part = b_tiles_[tap].row_range(half * rows, rows);
          part.spare_rows = loop_.tile_columns - rows;
          const I32 row = b_.rows.row_for(tile.row, tile.column + half * kGluRun);
          pipeline_.start_copy(state, part, map, {a_.b_column(iteration, tap), row}, above_);
        }
      }
    });
    prefetch_share(b_.upcoming);
  }

  void fetch_a() const {
    for (const MappedTensor& map : a_.maps) prefetch(map);
    wait_for_previous_kernel();
    for_each_iteration([&](const Tiling& tile, I32 iteration, const State& state) {
      pipeline_.acquire(state, a_tiles_.bytes());
      a_.at(tile.row, iteration, [&](const Box& box) {
        pipeline_.start_copy(state, a_tiles_, box.tensor, box.corner, {});
      });
    });
  }

  void multiply(I32 warp, const Epilogue& epilogue) const {
    const int share_columns = loop_.tile_columns / loop_.split_k;
    wait_for_previous_kernel();
    for_each_tile([&](const Tiling& tile) {
      const Window window{tile.row + warp * kRowsPerWarp, tile.column, kRowsPerWarp,
                          loop_.tile_columns};
      const Window share = window.column_range(split_.index() * share_columns, share_columns);
      EpilogueSweep sweep(epilogue, share);
      const int parts_ahead = sweep.parts_within(spare_registers(loop_));
      const State first = pipeline_.state_of(tile.first_iteration);
      Progress progress{.sum = Tile::zeros(window), .state = first, .before = first};
      const int legs = legs_for(parts_ahead);
      for (int leg = 0; leg < legs; ++leg) {
        hide_latency([&] { sweep.prepare_until(parts_ahead * (leg + 1) / legs); },
                     [&] {
                       take_iterations(warp, iterations_ * leg / legs,
                                       iterations_ * (leg + 1) / legs, progress);
                     });
      }
      if (!loop_.promotes) {
        wait_for_products(0);
        pipeline_.release(progress.before, own_turns() * iterations_);
      }
      const Tile sum = b_.rows.is_glu ? interleave_halves(progress.sum) : progress.sum;
      sweep.finish(sum_over_splits(sum, share, exchange_), spare_registers(loop_));
    });
  }

 private:
  /// A tile's corner, and where its iterations begin among the pipeline's.
  struct Tiling {
    I32 row;
    I32 column;
    I32 first_iteration;
  };

  struct Progress {
    Tile sum;
    State state;
    State before;  // Its MMAs may still be running.
  };

  /// A warp that starts many loads at once stalls, so a large tile's epilogue gets its operands in
  /// several legs of the loop. A small tile's loop is too short to wait for the last.
  int legs_for(int parts_ahead) const {
    constexpr int kAreaPerLeg = 64 * 64;
    const int legs = loop_.tile_rows * loop_.tile_columns / kAreaPerLeg;
    return std::max(1, std::min({legs, parts_ahead, iterations_}));
  }

  void take_iterations(I32 warp, int begin, int end, Progress& progress) const {
    const I32 own_rows = warp / kWarpsPerWarpgroup * kWarpgroupRows;
    const I32 all_iterations = own_turns() * iterations_;
    for_range(begin, end, carry(progress.sum, progress.state, progress.before), [&](I32 iteration) {
      auto& [sum, state, before] = progress;
      pipeline_.wait(state);
      if (loop_.promotes) {
        const Tile run = start_multiply(
            sum.window(), a_tiles_.stage(state.stage).row_range(own_rows, kWarpgroupRows),
            b_tiles_.front().stage(state.stage));
        const State next = pipeline_.after(state);
        wait_for_products(0);
        pipeline_.release(std::exchange(state, next), all_iterations);
        sum = sum + run;
        return;
      }
      for (int tap = 0; tap < loop_.taps; ++tap) {
        const I32 first_row = own_rows + tap * loop_.tap_rows;
        start_multiply_add(sum, a_tiles_.stage(state.stage).row_range(first_row, kWarpgroupRows),
                           b_tiles_[tap].stage(state.stage));
      }
      wait_for_products(loop_.taps);
      pipeline_.release(before, all_iterations, iteration > 0);
      before = std::exchange(state, pipeline_.after(state));
    });
  }

  SharedTile allocate(int rows) const {
    const DType dtype = b_.matrix.dtype;
    return SharedTile::allocate(dtype, rows, kIterationBytes / size_of(dtype), stages_);
  }

  std::vector<SharedTile> allocate_b_tiles() const {
    std::vector<SharedTile> tiles(loop_.taps);
    std::ranges::generate(tiles, [&] { return allocate(loop_.tile_columns); });
    return tiles;
  }

  I32 cluster() const { return block_index(0) / cluster_size(loop_); }
  I32 own_turns() const {
    return (schedule_.jobs + schedule_.clusters - 1 - cluster()) / schedule_.clusters;
  }

  // Rows vary fastest, so the blocks that need the same weights run at the same time.
  void for_each_tile(const std::function<void(const Tiling&)>& body) const {
    const auto take_turn = [&](I32 turn) {
      const I32 job = min(turn * schedule_.clusters + cluster(),
                          schedule_.jobs - 1);  // Tells the passes its range.
      body({.row = (job % schedule_.jobs_down * loop_.multicast + above_.index()) * loop_.tile_rows,
            .column = job / schedule_.jobs_down * loop_.tile_columns,
            .first_iteration = turn * iterations_});
    };
    if (schedule_.turns == 1) {
      take_turn(0);
    } else {
      for_range(0, own_turns(), take_turn);
    }
  }

  /// `iteration` counts through all of K.
  void for_each_iteration(
      const std::function<void(const Tiling&, I32 iteration, const State&)>& body) const {
    for_each_tile([&](const Tiling& tile) {
      State state = pipeline_.state_of(tile.first_iteration);
      for_range(0, iterations_, carry(state), [&](I32 iteration) {
        body(tile, split_.index() * iterations_ + iteration, state);
        state = pipeline_.after(state);
      });
    });
  }

  const WgmmaLoop& loop_;
  const Schedule& schedule_;
  const Boxes& a_;
  const OperandB& b_;
  BlockGroup above_;
  BlockGroup split_;
  int iterations_;  // Of one tile, in this block.
  int stages_;
  SharedTile a_tiles_;
  std::vector<SharedTile> b_tiles_;  // For each tap.
  TmaPipeline pipeline_;
  ClusterSum exchange_;
};

}  // namespace

WgmmaLoop WgmmaLoop::choose(const GemmProblem& problem, const ir::Target& target) {
  WgmmaLoop loop{.taps = problem.taps,
                 .tap_rows = problem.tap_rows,
                 .streams_weights = problem.streams_weights,
                 .promotes = problem.promotes()};
  const tuning::SearchSpace space{
      problem.name(),
      {{"tile_rows", &loop.tile_rows, {64, 128}},
       {"tile_columns", &loop.tile_columns, {16, 32, 64, 96, 128, 160, 192, 256}},
       {"multicast", &loop.multicast, {1, 2}},
       {"split_k", &loop.split_k, {1, 2, 4}}},
      [&] { return suits(loop, problem, target); },
      [&] { return estimated_cost(loop, problem, target); }};
  space.choose();
  return loop;
}

void WgmmaLoop::build(const OperandA& a, const OperandB& b, const Epilogue& epilogue) const {
  const Boxes boxes = a.boxes(a_rows(), taps);
  const Epilogue whole = multiply({a.row_factors}) | epilogue;
  const Schedule schedule(*this, a.rows, b.columns(), target());
  const Roles roles = roles_of(*this);
  set_geometry({.blocks = {schedule.clusters * cluster_size(*this), 1, 1},
                .threads = roles.threads(),
                .cluster = cluster_size(*this)});
  const Kernel kernel(*this, schedule, boxes, b);
  roles.run({[&] { kernel.fetch_b(); }, [&] { kernel.fetch_a(); }},
            [&](I32 warp) { kernel.multiply(warp, whole); });
}

}  // namespace quark::kernels
