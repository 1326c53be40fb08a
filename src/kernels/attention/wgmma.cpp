// The skeleton for Hopper: a producer, or copiers, feed warpgroups that run `wgmma`.
#include <utility>

#include "kernels/attention/wgmma_tiles.h"
#include "lang/warpgroup_matrix.h"
#include "lang/warpgroup_sum.h"

namespace quark::kernels {
namespace {

using State = TmaPipeline::State;

class Skeleton {
 public:
  Skeleton(const AttentionPlan& plan, const AttentionOperands& operands)
      : plan_(plan),
        size_(plan.problem.size),
        totals_(plan.problem.is_bounded ? kFragmentSize : 0),
        roles_(plan.roles()),
        block_(plan, operands, roles_.threads()),
        multicast_{plan.multicast, plan.split_k},
        split_{plan.split_k, 1},
        tiles_(WgmmaTiles::make(block_, multicast_)),
        pipeline_(plan.stages, roles_.producers + roles_.copier_threads(),
                  plan.row_warps / kWarpsPerWarpgroup, multicast_),
        over_groups_(plan.sliced_k, plan.group_threads(), (size_ + totals_) / 2),
        over_splits_(split_, plan.group_threads(), share_size()) {}

  void run() {
    const bool knows_keys = plan_.problem.fresh_pages > 0;
    if (knows_keys) block_.find_keys();
    publish_mbarriers();
    let_next_kernel_start();
    if (!knows_keys) {
      wait_for_previous_kernel();
      block_.find_keys();
    }
    count_ = block_.end_tile() - block_.first_tile();
    steps_ = count_ * (plan_.alternates() ? 2 : 1);
    const Body producer = [&] { produce(); };
    roles_.run({producer}, [&](I32 warp) { consume(warp); }, producer);
  }

 private:
  void produce() const {
    if_then(roles_.has_copiers ? thread_index() == roles_.consumer_threads() : true,
            [&] { tiles_->fetch_queries(); });
    // With an overlap, the consumers hold two stages while they wait for a third.
    const int lag = plan_.alternates() || plan_.stages > 3 ? 1 : 0;
    State state = pipeline_.state_of(0);
    const auto fill = [&](I32 tile, std::initializer_list<bool> parts) {
      const Body start = [&] {
        for (const bool are_keys : parts) tiles_->fetch(are_keys, tile, pipeline_, state);
      };
      if (roles_.has_copiers) {
        pipeline_.copy(state, lag, start);
      } else {
        pipeline_.acquire(state, static_cast<int>(parts.size()) * plan_.key_bytes());
        start();
      }
      state = pipeline_.after(state);
    };
    for_range(block_.first_tile(), block_.end_tile(), carry(state), [&](I32 tile) {
      if (plan_.problem.fresh_pages > 0)
        if_then(tile >= block_.first_fresh_tile(), [] { wait_for_previous_kernel(); });
      if (!plan_.alternates()) return fill(tile, {true, false});
      fill(tile, {true});
      fill(tile, {false});
    });
    if (roles_.has_copiers) pipeline_.publish_last_copies(steps_, lag);
    pipeline_.prefetch_after(steps_, block_.operands().upcoming);
  }

  void consume(I32 warp) const {
    const I32 group = warp / plan_.row_warps;
    const I32 own_rows = warp % plan_.row_warps * kRowsPerWarp;
    wait_for_previous_kernel();
    tiles_->take_queries(own_rows);
    Softmax softmax(block_, kRowsPerWarp);
    Tile sum = Tile::zeros({block_.row() + own_rows, 0, kRowsPerWarp, size_ + totals_});
    const TileCoord share = share_of(sum.coord().column_range(0, size_));
    if (totals_ > 0) softmax.prepare(share);
    if (plan_.overlap != 0) {
      if_then(group < count_, carry(sum, softmax), [&] { attend_overlapped(group, softmax, sum); });
    } else {
      attend_in_turn(group, softmax, sum);
    }
    begin_phase(Phase::kEpilogue);
    if (totals_ == 0) return softmax.finish(sum, sum.column_range(0, kFragmentSize));
    over_groups_.reduce(sum.registers(), [&](const std::vector<F32>& registers) {
      add_up_splits(softmax, share, Tile::from_registers(sum.coord(), registers));
    });
  }

  /// A group takes every so-manyth tile, from its own number on.
  I32 turns_of(I32 group) const { return (count_ + (plan_.sliced_k - 1) - group) / plan_.sliced_k; }
  I32 tile_of(const State& state) const {
    return block_.first_tile() + state.step / (plan_.alternates() ? 2 : 1);
  }

  /// For when other warpgroups keep the tensor cores busy. It needs the fewest registers.
  void attend_in_turn(I32 group, Softmax& softmax, Tile& sum) const {
    State state = pipeline_.state_of(group);
    for_range(0, turns_of(group), carry(sum, softmax, state), [&](I32 turn) {
      const I32 tile = tile_of(state);
      pipeline_.wait(state);
      const WgmmaTiles::Probabilities scores = tiles_->start_scores(tile, state.stage);
      softmax.check_pages(tile);
      wait_for_wgmmas(0);
      begin_phase(Phase::kMainLoop, turn == 0);
      if (plan_.alternates())
        pipeline_.release(std::exchange(state, pipeline_.after(state)), steps_);
      const PackedTile probabilities = tiles_->pack(scores(softmax));
      sum = softmax.rescaled(sum);
      if (plan_.alternates()) pipeline_.wait(state);
      const Tile started = tiles_->start_values(sum, probabilities, state.stage);
      const State next = pipeline_.after(state, plan_.sliced_k);
      wait_for_wgmmas(0);
      pipeline_.release(std::exchange(state, next), steps_);
      sum = tiles_->add(sum, started);
    });
  }

  void attend_overlapped(I32 group, Softmax& softmax, Tile& sum) const {
    const auto wait_for_next = [&](const State& state) {
      const State next = pipeline_.after(state, plan_.sliced_k);
      const Bool exists = next.step < steps_;
      pipeline_.wait({.stage = select(exists, next.stage, state.stage),
                      .phase = select(exists, next.phase, state.phase)});
      return next;
    };

    State before = pipeline_.state_of(group);
    pipeline_.wait(before);
    const WgmmaTiles::Probabilities first_scores =
        tiles_->start_scores(tile_of(before), before.stage);
    softmax.check_pages(tile_of(before));
    wait_for_wgmmas(0);
    begin_phase(Phase::kMainLoop);
    PackedTile packed = tiles_->pack(first_scores(softmax));
    State state = wait_for_next(before);
    for_range(1, turns_of(group), carry(sum, softmax, packed, before, state), [&](I32 /*turn*/) {
      const WgmmaTiles::Probabilities scores = tiles_->start_scores(tile_of(state), state.stage);
      const Tile started = tiles_->start_values(sum, packed, before.stage);
      softmax.check_pages(tile_of(state));
      wait_for_wgmmas(tiles_->value_groups());
      const Tile probabilities = scores(softmax);
      // This is a branch, without which ptxas would move the next wait above the softmax.
      const State next = wait_for_next(state);
      wait_for_wgmmas(0);
      pipeline_.release(before, steps_);
      sum = softmax.rescaled(tiles_->add(sum, started));
      packed = tiles_->pack(probabilities);
      before = std::exchange(state, next);
    });
    const Tile started = tiles_->start_values(sum, packed, before.stage);
    wait_for_wgmmas(0);
    sum = tiles_->add(sum, started);
  }

  /// Each block of a split finishes a share of the columns, and needs all the denominators. A
  /// block of i8 cannot be divided, so for that they share the rows.
  TileCoord share_of(const TileCoord& whole) const {
    const int columns = size_ / split_.size;
    return plan_.shares_rows() ? whole.row_range(split_.index() * kFragmentSize, kFragmentSize)
                               : whole.column_range(split_.index() * columns, columns);
  }

  void add_up_splits(const Softmax& softmax, const TileCoord& share, const Tile& sum) const {
    const bool by_rows = plan_.shares_rows();
    const int columns = share.columns;
    const Tile totals = sum.column_range(size_, totals_);
    std::vector<std::vector<F32>> shares;
    for (int split = 0; split < split_.size; ++split) {
      shares.push_back((by_rows ? sum.row_range(split * kFragmentSize, kFragmentSize)
                                : join_columns(sum.column_range(split * columns, columns), totals))
                           .registers());
      shares.back().resize(share_size(), 0);
    }
    const Tile both =
        Tile::from_registers(share.column_range(0, columns + totals_), over_splits_.reduce(shares));
    softmax.finish(both.column_range(0, columns), both.column_range(columns, totals_));
  }

  /// Half of the rows are nearly as many numbers as half of the columns.
  int share_size() const { return (size_ / plan_.split_k + totals_) / 2; }

  const AttentionPlan& plan_;
  int size_;
  int totals_;  // The columns of denominators that follow a sum's own.
  Roles roles_;
  Block block_;
  BlockGroup multicast_;
  BlockGroup split_;
  std::unique_ptr<WgmmaTiles> tiles_;
  TmaPipeline pipeline_;
  WarpgroupSum over_groups_;
  ClusterSum over_splits_;
  I32 count_;  // Of the block's tiles.
  I32 steps_;
};

}  // namespace

void attend_by_wgmma(const AttentionPlan& plan, const AttentionOperands& operands) {
  Skeleton(plan, operands).run();
}

}  // namespace quark::kernels
