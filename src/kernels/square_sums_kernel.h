#pragma once

#include <functional>

#include "kernels/square_sums.h"
#include "lang/matrix.h"

namespace quark::kernels {

/// Where a row of a tile's matrix begins, in the matrix whose squares are summed.
struct RowStart {
  lang::I32 row;
  lang::I32 column = 0;
};

using RowStarts = std::function<RowStart(lang::I32 row)>;
inline RowStart own_row(lang::I32 row) { return {row}; }

/// Writes the part of `sums` for a tile of a matrix with so many rows.
void store_square_sums(const lang::Argument& sums, const lang::Tile& tile, const lang::Extent& rows,
                       const RowStarts& start_of = own_row);
/// Writes one number for each row, in the layout of square sums. The tile is as wide as a part.
void store_part_of_rows(const lang::Argument& to, const lang::Tile& by_row,
                        const lang::Extent& rows, const RowStarts& start_of);

/// Each element is what its row of `sums` adds up to. The tile is of whole blocks of rows.
lang::Tile totals_of_squares(const lang::Argument& sums, const lang::TileCoord& coord,
                             const lang::Extent& rows);

}  // namespace quark::kernels
