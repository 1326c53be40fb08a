// Products on one warp's tensor cores, with `mma.sync`: sm_80 on.
#pragma once

#include "lang/packed_tile.h"
#include "lang/shared_tile.h"

namespace quark::lang {

/// The depth of one tensor-core instruction.
inline constexpr int kMmaDepth = 16;

/// All rows of 16 columns from `column` on, as either operand of `multiply_add`.
PackedTile load_left(const SharedTile& from, int column, Location where = Location::current());
PackedTile load_right(const SharedTile& from, int column, Location where = Location::current());
/// All columns of 16 rows from `row` on, transposed.
PackedTile load_right_transposed(const SharedTile& from, int row,
                                 Location where = Location::current());

/// sum += left right^T, for operands 16 columns wide.
void multiply_add(Tile& sum, const PackedTile& left, const PackedTile& right,
                  Location where = Location::current());

}  // namespace quark::lang
