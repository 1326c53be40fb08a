// How sums get from the warps that multiply to warps that only run the epilogue.
//
// A warp that starts an epilogue's loads stalls for about a microsecond, and a lone warpgroup's
// tensor cores would stand idle meanwhile.
#pragma once

#include "kernels/gemm/scheduler.h"

namespace quark::kernels {

/// Each of the warps that divide K, in this block or the cluster's others, writes its partial sums
/// to the inbox of the warp that finishes them. That adds them up in a fixed order.
class Handover {
 public:
  /// Declares mbarriers. `split` is the blocks that divide K.
  Handover(const GemmPlan& plan, const BlockGroup& split);

  static int shared_bytes(const GemmPlan& plan);

  /// `warp` counts through those that multiply. The shares are in `GemmPlan::share_of`'s order.
  void send(I32 warp, const std::vector<Tile>& shares) const;

  /// The epilogue's warps call these for each job, in this order.
  void open() const;
  void wait() const;
  /// Some of the columns of `share`, which is that warp's.
  Tile receive(I32 warp, const TileCoord& share, int first_column, int columns) const;

 private:
  Pointer slot(I32 sender, I32 receiver, int first_value) const;

  const GemmPlan& plan_;
  BlockGroup split_;
  Pointer inbox_;
  Mbarriers delivered_;  // For what other blocks send.
};

}  // namespace quark::kernels
