// How an epilogue writes an activation in i8, as kernels/row_parts.h defines it.
#pragma once

#include "kernels/row_parts_kernel.h"

namespace quark::kernels {

/// Rotates and rounds a tile of whole blocks, and writes their scales as `store_square_sums` would.
void store_int8(const Matrix& to, const Argument& scales, const Tile& tile,
                const RowStarts& start_of = own_row);

}  // namespace quark::kernels
