#pragma once

#include <functional>

#include "lang/gather.h"
#include "ops/product/weight_rows.h"

namespace quark::ops {

/// The operands of a main loop whose threads fetch their own chunks.
struct WarpFeed {
  int rows = 0;
  lang::Gather left;
  lang::Argument left_scales;  // Its block scales, if it is i8.
  lang::Argument weight;       // A matrix.
  bool constant_weight = false;
  /// Optional: what to multiply a window's rows by. It is found before the loop, and takes few
  /// registers.
  std::function<lang::Tile(const lang::Window&)> row_factors;
  WeightRows weight_rows;
  bool skips_tiles = false;  // Those whose matrix is negative.

  int columns() const { return weight_rows.columns(weight.extent(0)); }

  /// With a row for each column of the product, in the tile that begins at `tile_row`.
  lang::Gather right(lang::I32 tile_row) const {
    return [this, tile_row, stored = gather_from(input_matrix(weight))](lang::I32 column,
                                                                        lang::I32 k) {
      return stored(weight_rows.row_for(tile_row, column), k);
    };
  }
};

}  // namespace quark::ops
