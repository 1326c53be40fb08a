// Products with Metal's `simdgroup_matrix`. Its operands are tiles like any other, of f32.
#pragma once

#include "lang/matrix.h"

namespace quark::lang {

/// The columns that one load takes of each row.
inline constexpr int kSimdDepth = 32;

/// These two load so many columns of a matrix of halves, for a product along its rows. Both permute
/// the columns alike, so that a lane's share lies side by side. The right operand is transposed.
Tile load_simd_left(const Matrix& from, const Window& window, Location where = Location::current());
Tile load_simd_right(const Matrix& from, const Window& window,
                     Location where = Location::current());

/// sum += left right.
void multiply_add(Tile& sum, const Tile& left, const Tile& right,
                  Location where = Location::current());

}  // namespace quark::lang
