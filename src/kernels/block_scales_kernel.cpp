#include "kernels/block_scales_kernel.h"

#include "kernels/rows/elements.h"
#include "lang/kernel.h"
#include "quark/lang/math.h"

namespace quark::kernels {

using namespace lang;

Tile scale_blocks(const Argument& scales, const Tile& tile, const Extent& rows,
                  const RowStarts& start_of) {
  const Tile block = tile.column_range(0, kColumnsPerBlockScale);
  const Tile units = map(row_peak(block), [](F32 peak) {
    return select(is_finite(peak), max(peak * (1 / kLargestI8), kSmallestScale), kNan);
  });
  store_part_of_rows(scales, units, rows, start_of);
  Tile scaled = block * map(units, [](F32 unit) { return reciprocal(unit); });
  const int rest = tile.coord().columns - kColumnsPerBlockScale;
  if (rest == 0) return scaled;
  return join_columns(
      scaled, scale_blocks(scales, tile.column_range(kColumnsPerBlockScale, rest), rows, start_of));
}

Matrix block_scale_rows(const Argument& scales) {
  const int columns = scales.extent(1) * kRowsPerSquareBlock;
  return {scales.size(0), columns,
          [=, start = scales.input()](I32 row) { return start.advanced(row, columns); }};
}

Tile load_block_scales(const SharedTile& from, I32 first, I32 block, const TileCoord& coord) {
  const I32 column = block * kRowsPerSquareBlock + lane_index() / kQuadSize * 2;
  std::vector<F32> scales;
  for (int row = 0; row < coord.rows / kRowsPerSquareBlock; ++row) {
    const Pointer chunk = from.chunk_at(first + row, column / from.chunk_columns());
    for (const F32 scale : load_floats(chunk + column % from.chunk_columns(), 2))
      scales.push_back(scale);
  }
  return {coord, [&](int row, int) { return Tile::Neighbours{scales[row], scales[row]}; }};
}

}  // namespace quark::kernels
