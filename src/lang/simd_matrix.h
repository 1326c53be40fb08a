// MMAs with Metal's `simdgroup_matrix`. Its operands are tiles like any other, of f32.
#pragma once

#include "lang/matrix.h"
#include "quark/lang/shared_tile.h"

namespace quark::lang {

/// The columns that one load takes of each row.
inline constexpr int kSimdK = 32;

/// These load so many columns of a matrix of halves, for an MMA along its rows. All permute the
/// columns alike, so that a lane's share lies side by side. B is transposed.
Tile load_simd_a(const Matrix& from, const TileCoord& coord, Location where = Location::current());
Tile load_simd_a(const SharedTile& from, const TileCoord& coord,
                 Location where = Location::current());
Tile load_simd_b(const SharedTile& from, const TileCoord& coord,
                 Location where = Location::current());
/// As it lies, for a B whose rows are K.
Tile load(const SharedTile& from, const TileCoord& coord, Location where = Location::current());

/// sum += a b.
void multiply_add(Tile& sum, const Tile& a, const Tile& b, Location where = Location::current());

}  // namespace quark::lang
