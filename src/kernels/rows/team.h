#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "kernels/rows/elements.h"
#include "kernels/rows/layout.h"

namespace quark::kernels {

/// A way to combine up to four numbers from each thread.
struct Reduction {
  /// Gives each group of so many neighbouring lanes its result.
  std::function<Elements(const Elements& own, int lanes)> over_lanes;
  std::vector<float> of_nothing;

  static Reduction sums(size_t count);
};

/// Reduces over a team: within warps, then through shared memory, and then by each block storing
/// to all of its cluster. The order is fixed, and every thread gets the same result.
class Team {
 public:
  /// Declares mbarriers, and waits for the cluster.
  explicit Team(const RowLayout& layout);

  /// All of the block must call it, and a loop around it must carry the team.
  Elements reduce(const Elements& own, const Reduction& reduction);
  void add_slots(Slots& slots) { exchanges_.add_slots(slots); }

 private:
  Elements over_block(const Elements& of_warp, const Reduction& reduction) const;
  Elements over_cluster(const Elements& of_block, const Reduction& reduction) const;
  /// Exchanges alternate between two halves of an inbox, since a member can be one ahead.
  Pointer entry(const Pointer& inbox, int entries, I32 index) const;
  Elements reduce_entries(const Pointer& inbox, int entries, const Reduction& reduction) const;

  int lanes_;
  int warps_;
  int blocks_;
  Pointer from_warps_;
  Pointer from_blocks_;
  std::optional<Mbarriers> delivered_;
  I32 exchanges_ = 0;
};

}  // namespace quark::kernels
