#pragma once

#include "kernels/block_scales.h"
#include "kernels/square_sums_kernel.h"
#include "lang/async_pipeline.h"

namespace quark::kernels {

/// Writes the block scales of a tile, as `store_square_sums` would, and returns it in their units.
lang::Tile scale_blocks(const lang::Argument& scales, const lang::Tile& tile,
                        const lang::Extent& rows, const RowStarts& start_of = own_row);

/// The block scales as a matrix, with a row for every 16.
lang::Matrix block_scale_rows(const lang::Argument& scales);
/// For a tile, from a copy of that matrix in which it begins at row `first` and block `block`.
lang::Tile load_block_scales(const lang::SharedTile& from, lang::I32 first, lang::I32 block,
                             const lang::TileCoord& coord);

}  // namespace quark::kernels
