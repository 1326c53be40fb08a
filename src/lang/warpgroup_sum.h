#pragma once

#include <functional>
#include <vector>

#include "lang/memory.h"

namespace quark::lang {

/// Sliced-K for `wgmma`: adds up partial results that groups of threads hold in registers, in a
/// fixed order. The groups are the block's first threads, one group after another.
class WarpgroupSum {
 public:
  /// Each thread has `count` values, a multiple of 4.
  WarpgroupSum(int groups, int group_threads, int count);

  static int shared_bytes(int groups, int group_threads, int count);

  /// All groups call it, once, and the first then runs `finish` on the totals.
  void reduce(const std::vector<F32>& values,
              const std::function<void(const std::vector<F32>&)>& finish) const;

 private:
  Pointer slot(I32 group, int first_value) const;

  int groups_;
  int group_threads_;
  int count_;
  Pointer inbox_;
};

}  // namespace quark::lang
