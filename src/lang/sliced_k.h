#pragma once

#include <algorithm>
#include <functional>

#include "lang/memory.h"
#include "lang/tile.h"

namespace quark::lang {

/// Sliced-K: a block's warps as groups, one after another, that divide K of the same sums. In the
/// end each takes a share of the rows, so that more warps than one group's do the finishing.
struct SlicedK {
  int groups = 1;
  int members = 1;  // Warps in each.
  int rows = 0;     // Of each warp's tile.
  int columns = 0;

  int warps() const { return groups * members; }
  int share_rows() const { return std::max(2 * kFragmentSize, rows / groups); }
  /// What `add_up` needs.
  int shared_bytes() const { return groups > 1 ? warps() * rows * columns * 4 : 0; }

  I32 group() const;
  I32 member() const;
  TileCoord share_of(const TileCoord& coord) const;

  /// Adds the groups' tiles in a fixed order, and runs `finish` in the warps that have a share.
  void add_up(const Tile& partial, const Pointer& room,
              const std::function<void(const Tile& share)>& finish) const;
};

}  // namespace quark::lang
