// Blocks of a cluster that work together.
#pragma once

#include <vector>

#include "lang/sync.h"

namespace quark::lang {

/// One axis of a cluster seen as a grid: `size` blocks, this one among them, whose ranks lie
/// `stride` apart. The default is this block alone.
struct BlockGroup {
  int size = 1;
  int stride = 1;

  /// This block's place in the group.
  I32 index() const;
  I32 rank_of(I32 member) const;
  I32 rank_mask() const;
};

/// Writes to the same place in that block's shared memory some time later, and counts the bytes on
/// its barrier.
void store_in_block(I32 rank, const Pointer& to, const std::vector<F32>& values,
                    const Mbarrier& barrier, Location where = Location::current());

/// Adds up partial results that the blocks of a group hold in registers. Each block ends up with
/// one share of the total: its threads send the other shares straight to their owners' shared
/// memory, so nobody waits for more than one trip. The order of the sum is fixed.
class ClusterSum {
 public:
  /// Declares mbarriers. A share is `share_size` values, a multiple of 4, in each of the block's
  /// first `threads`.
  ClusterSum(const BlockGroup& group, int threads, int share_size);

  static int shared_bytes(int blocks, int threads, int share_size);

  /// Takes a share for each block of the group, and returns the total of this block's. Once only.
  std::vector<F32> reduce(const std::vector<std::vector<F32>>& shares) const;

 private:
  Pointer slot(I32 sender, int first_value) const;
  void send(const std::vector<F32>& share, int owner) const;

  BlockGroup group_;
  int threads_;
  int share_size_;
  Pointer inbox_;
  Mbarriers delivered_;
};

}  // namespace quark::lang
