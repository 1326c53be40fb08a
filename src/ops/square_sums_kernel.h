#pragma once

#include "lang/matrix.h"
#include "ops/square_sums.h"

namespace quark::ops {

/// Writes the tile's part of `sums`, whose rows need no alignment.
void store_square_sums(const lang::Matrix& sums, const lang::Tile& tile);

/// What a row of `sums` adds up to. All four lanes that share the row must ask.
lang::F32 total_of_squares(const lang::Argument& sums, lang::I32 row);

}  // namespace quark::ops
