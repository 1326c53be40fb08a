#pragma once

#include <functional>
#include <vector>

#include "lang/memory.h"

namespace quark::lang {

/// Adds up partial results that teams of threads hold in registers, in a fixed order. The teams are
/// the block's first threads, one team after another.
class TeamSum {
 public:
  /// Each thread has `count` values, a multiple of 4.
  TeamSum(int teams, int team_threads, int count);

  static int shared_bytes(int teams, int team_threads, int count);

  /// All teams call it, once, and the first then runs `finish` on the totals.
  void reduce(const std::vector<F32>& values,
              const std::function<void(const std::vector<F32>&)>& finish) const;

 private:
  Pointer slot(I32 team, int first_value) const;

  int teams_;
  int team_threads_;
  int count_;
  Pointer inbox_;
};

}  // namespace quark::lang
