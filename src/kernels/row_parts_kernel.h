#pragma once

#include "kernels/language.h"
#include "kernels/row_parts.h"

namespace quark::kernels {

/// Where a row of a tile's matrix begins, in the matrix whose squares are summed.
struct RowStart {
  I32 row;
  I32 column = 0;
  Bool exists = true;
};

using RowStarts = std::function<RowStart(I32 row)>;
inline RowStart own_row(I32 row) { return {row}; }

/// Writes the part of `sums` for a tile of a matrix with so many rows.
void store_square_sums(const Argument& sums, const Tile& tile, const Extent& rows,
                       const RowStarts& start_of = own_row);
/// Writes one number for each row, in the layout of square sums. The tile is as wide as a part.
void store_part_of_rows(const Argument& to, const Tile& by_row, const Extent& rows,
                        const RowStarts& start_of);

/// Each element is what its row of `sums` adds up to. The tile is of whole blocks of rows.
Tile totals_of_squares(const Argument& sums, const TileCoord& coord, const Extent& rows);

}  // namespace quark::kernels
