#pragma once

#include "kernels/language.h"
#include "kernels/row_parts.h"
#include "lang/shared_tile.h"

namespace quark::kernels {

/// Where a row of a tile's matrix begins, in the matrix whose squares are summed.
struct RowStart {
  I32 row;
  I32 column = 0;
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

/// Writes the block scales of a tile, as `store_square_sums` would, and returns it in their units.
Tile scale_blocks(const Argument& scales, const Tile& tile, const Extent& rows,
                  const RowStarts& start_of = own_row);

/// The block scales as a matrix, with a row for every 16.
Matrix block_scale_rows(const Argument& scales);
/// For a tile, from a copy of that matrix in which it begins at row `first` and block `block`.
Tile load_block_scales(const SharedTile& from, I32 first, I32 block, const TileCoord& coord);

}  // namespace quark::kernels
