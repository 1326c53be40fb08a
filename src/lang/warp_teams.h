#pragma once

#include <algorithm>
#include <functional>

#include "lang/memory.h"
#include "lang/tile.h"

namespace quark::lang {

/// A block's warps as teams, one after another, that divide the depth of the same sums. In the end
/// each takes a share of the rows, so that more warps than one team's do the finishing.
struct WarpTeams {
  int teams = 1;
  int members = 1;  // Warps in each.
  int rows = 0;     // Of each warp's tile.
  int columns = 0;

  int warps() const { return teams * members; }
  int share_rows() const { return std::max(2 * kFragmentSize, rows / teams); }
  /// What `add_up` needs.
  int shared_bytes() const { return teams > 1 ? warps() * rows * columns * 4 : 0; }

  I32 team() const;
  I32 member() const;
  Window share_of(const Window& window) const;

  /// Adds the teams' tiles in a fixed order, and runs `finish` in the warps that have a share.
  void add_up(const Tile& partial, const Pointer& room,
              const std::function<void(const Tile& share)>& finish) const;
};

}  // namespace quark::lang
