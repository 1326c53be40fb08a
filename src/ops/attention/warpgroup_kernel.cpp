#include <algorithm>
#include <utility>

#include "lang/kernel.h"
#include "lang/team_sum.h"
#include "lang/warpgroup_matrix.h"
#include "ops/attention/kernels.h"
#include "ops/attention/tiles.h"
#include "tuning/search_space.h"

namespace quark::ops::attention {

using namespace lang;

namespace {

constexpr int kSumRegisters = kSumColumns / 2;

/// With no maximum to agree on, the sums over different keys just add. So keys can be divided among
/// the teams of a block, and among the blocks of a cluster.
struct Options {
  Problem problem;
  int team_warpgroups = 2;  // Each has 64 rows.
  int teams = 1;
  int splits = 1;
  int multicast = 1;  // Blocks with neighbouring rows, which fetch keys and values once for all.
  int overlap = 1;    // Whether a warp weighs one tile while the tile before meets its values.

  bool operator==(const Options&) const = default;

  int tile_keys() const { return problem.fp8() ? kFp8TileKeys : kBf16TileKeys; }
  int warpgroups() const { return teams * team_warpgroups; }
  Roles roles() const { return {warpgroups(), /*donate_registers=*/warpgroups() > 1}; }
  int team_threads() const { return team_warpgroups * ir::kWarpgroupSize; }
  int row_tiles() const { return ceil_div(problem.rows(), team_warpgroups * kWarpgroupRows); }
  int blocks() const { return row_tiles() * splits * problem.key_heads * problem.worlds; }
  /// A share of the result's columns, and the totals.
  int share_registers() const { return (kHeadSize / splits + kFragmentSize) / 2; }

  /// Each stage belongs to one team, which therefore sees every phase of its barrier.
  int stages(const ir::Target& target) const {
    const int inboxes = TeamSum::shared_bytes(teams, team_threads(), kSumRegisters) +
                        ClusterSum::shared_bytes(splits, team_threads(), share_registers());
    const int stage = problem.fp8() ? fp8_stage_bytes() : bf16_stage_bytes();
    return TmaPipeline::stages_that_fit(stage, inboxes, target) / teams * teams;
  }

  bool suits() const {
    const int most_warpgroups = problem.fp8() && overlap != 0 ? 2 : 3;  // For want of registers.
    return warpgroups() <= most_warpgroups && row_tiles() % multicast == 0 &&
           multicast * splits <= 2 && (splits == 1 || !problem.scales_blocks);
  }

  /// In cycles, roughly, with a full cache.
  double estimated_cost(const ir::Target& target) const {
    const double keys = 1.0 * problem.most_pages * round_up(problem.tokens, tile_keys()) / splits;
    // Two warpgroups keep the tensor cores busy, and most cheaply if they share their keys.
    const double for_each_key = team_warpgroups == 2 ? 11 : teams > 1 ? 6.5 : 8;
    const bool wants_overlap = !problem.fp8() || teams == 1;
    // Sharing saves a little energy, which counts only where the whole chip is busy.
    const bool wants_multicast = team_warpgroups == 2;
    const double tuning = 1 + 0.01 * teams + (wants_multicast == (multicast > 1) ? 0 : 0.01) +
                          (wants_overlap == (overlap != 0) ? 0 : 0.1);
    return target.waves(blocks(), multicast * splits) * tuning *
           (keys * for_each_key * (problem.fp8() ? 0.55 : 1) + (splits > 1 ? 5500 : 4000));
  }
};

class Kernel {
 public:
  Kernel(const Arguments& arguments, const Options& options)
      : arguments_(arguments),
        options_(options),
        block_(arguments, options.problem, options.tile_keys()),
        multicast_{options.multicast, options.splits},
        split_{options.splits, 1},
        tiles_((options.problem.fp8() ? make_fp8_tiles : make_bf16_tiles)(
            arguments, block_, options.stages(target()), multicast_)),
        pipeline_(options.stages(target()), /*producers=*/1, options.team_warpgroups, multicast_),
        over_teams_(options.teams, options.team_threads(), kSumRegisters),
        over_splits_(split_, options.team_threads(), options.share_registers()) {
    publish_mbarriers();
    let_next_kernel_start();
    if (options.problem.fresh_pages <= 0) wait_for_previous_kernel();
    first_tile_ = block_.tile_count() * split_.index() / split_.size;
    steps_ = block_.tile_count() * (split_.index() + 1) / split_.size - first_tile_;
  }

  void produce() const {
    const I32 first_fresh =
        block_.tile_count() - options_.problem.fresh_pages * block_.tiles_per_page();
    for_range(0, steps_, [&](I32 step) {
      if_then(first_tile_ + step >= first_fresh, [] { wait_for_previous_kernel(); });
      tiles_->fetch(pipeline_, pipeline_.state_of(step), first_tile_ + step);
    });
    prefetch_share(arguments_["upcoming"]);
  }

  void consume(I32 warp) const {
    const int team_warps = options_.team_warpgroups * kWarpsPerWarpgroup;
    const I32 team = warp / team_warps;
    const I32 row = (block_index(0) / split_.size * team_warps + warp % team_warps) * kRowsPerWarp;
    wait_for_previous_kernel();
    const PackedTile queries = load_packed(block_.queries(), {row, 0, kRowsPerWarp, kHeadSize});
    Tile sum = Tile::zeros({row, 0, kRowsPerWarp, kSumColumns});
    if (options_.overlap != 0) {
      if_then(team < steps_, carry(sum), [&] { attend_overlapped(queries, team, sum); });
    } else {
      attend_in_turn(queries, team, sum);
    }
    over_teams_.reduce(sum.registers(), [&](const std::vector<F32>& totals) {
      finish(Tile::from_registers(sum.window(), totals));
    });
  }

 private:
  /// A team takes every so-manyth step, from its own number on.
  I32 turns_of(I32 team) const { return (steps_ + (options_.teams - 1) - team) / options_.teams; }

  Tile start_scores(const PackedTile& queries, const Tile& sum, const State& state) const {
    return tiles_->start_scores(queries, sum.window().row, state.stage);
  }

  /// For when other warpgroups keep the tensor cores busy. It needs the fewest registers.
  void attend_in_turn(const PackedTile& queries, I32 team, Tile& sum) const {
    State state = pipeline_.state_of(team);
    for_range(0, turns_of(team), carry(sum, state), [&](I32 /*turn*/) {
      pipeline_.wait(state);
      const Tile scores = start_scores(queries, sum, state);
      wait_for_products(0);
      const PackedTile weights = tiles_->pack(tiles_->weigh(scores, first_tile_ + state.step));
      const Tile product = tiles_->start_values(sum, weights, state.stage);
      const State next = pipeline_.after(state, options_.teams);
      wait_for_products(0);
      pipeline_.release(state, steps_);
      sum = tiles_->add(sum, product);
      state = next;
    });
  }

  void attend_overlapped(const PackedTile& queries, I32 team, Tile& sum) const {
    const auto wait_for_next = [&](const State& state) {
      const State next = pipeline_.after(state, options_.teams);
      const Bool exists = next.step < steps_;
      pipeline_.wait({.stage = select(exists, next.stage, state.stage),
                      .phase = select(exists, next.phase, state.phase)});
      return next;
    };

    State before = pipeline_.state_of(team);
    pipeline_.wait(before);
    const Tile first_scores = start_scores(queries, sum, before);
    wait_for_products(0);
    PackedTile packed = tiles_->pack(tiles_->weigh(first_scores, first_tile_ + team));
    State state = wait_for_next(before);
    for_range(1, turns_of(team), carry(sum, packed, before, state), [&](I32 /*turn*/) {
      const Tile scores = start_scores(queries, sum, state);
      const Tile product = tiles_->start_values(sum, packed, before.stage);
      wait_for_products(1);
      const Tile weights = tiles_->weigh(scores, first_tile_ + state.step);
      // This is a branch, without which ptxas would move the next wait above the weighing.
      const State next = wait_for_next(state);
      wait_for_products(0);
      pipeline_.release(before, steps_);
      sum = tiles_->add(sum, product);
      packed = tiles_->pack(weights);
      before = std::exchange(state, next);
    });
    const Tile product = tiles_->start_values(sum, packed, before.stage);
    wait_for_products(0);
    sum = tiles_->add(sum, product);
  }

  void finish(const Tile& sum) const {
    const int columns = kHeadSize / split_.size;
    const Tile totals = sum.column_range(kHeadSize, kFragmentSize);
    std::vector<std::vector<F32>> shares;
    for (int first = 0; first < kHeadSize; first += columns) {
      shares.push_back(join_columns(sum.column_range(first, columns), totals).registers());
    }
    const Tile both = Tile::from_registers(
        sum.window().column_range(split_.index() * columns, columns + kFragmentSize),
        over_splits_.reduce(shares));
    block_.finish(both.column_range(0, columns), both.column_range(columns, kFragmentSize));
  }

  const Arguments& arguments_;
  const Options& options_;
  Block block_;
  BlockGroup multicast_;
  BlockGroup split_;
  std::unique_ptr<Tiles> tiles_;
  TmaPipeline pipeline_;
  TeamSum over_teams_;
  ClusterSum over_splits_;
  I32 first_tile_;
  I32 steps_;
};

void warpgroup_kernel(const Arguments& arguments, const Options& options) {
  set_geometry({.blocks = {options.row_tiles() * options.splits, options.problem.worlds,
                           options.problem.key_heads},
                .threads = options.roles().threads(),
                .cluster = options.multicast * options.splits});
  const Kernel kernel(arguments, options);
  options.roles().run({[&] { kernel.produce(); }}, [&](I32 warp) { kernel.consume(warp); });
}

}  // namespace

void launch_warpgroup_kernel(Queue& queue, const Problem& problem, NamedTensors tensors) {
  const ir::Target& target = target_of(queue);
  Options options{.problem = problem};
  const tuning::SearchSpace space{problem.name(),
                                  {{"team_warpgroups", &options.team_warpgroups, {1, 2}},
                                   {"teams", &options.teams, {1, 2, 3}},
                                   {"splits", &options.splits, {1, 2}},
                                   {"multicast", &options.multicast, {1, 2}},
                                   {"overlap", &options.overlap, {0, 1}}},
                                  [&] { return options.suits(); },
                                  [&] { return options.estimated_cost(target); }};
  space.choose();
  launch(queue, "attention_wgmma", warpgroup_kernel, options, tensors, problem.summary());
}

}  // namespace quark::ops::attention
