#pragma once

#include "lang/value.h"
#include "quark/lang/tile.h"

namespace quark::lang {

/// The sums of products of i8.
struct IntegerTile {
  TileCoord coord;
  ir::Values registers;  // Of i32, in the order of a `Tile`'s.

  static IntegerTile zeros(const TileCoord& coord) { return filled(coord, 0); }
  static IntegerTile filled(const TileCoord& coord, I32 value);
  void add_slots(Slots& slots);
};

Tile map(const IntegerTile& a, const std::function<F32(I32)>& function);

}  // namespace quark::lang
