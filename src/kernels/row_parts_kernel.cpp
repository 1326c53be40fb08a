#include "kernels/row_parts_kernel.h"

#include "kernels/rows/elements.h"

namespace quark::kernels {

void store_square_sums(const Argument& sums, const Tile& tile, const Extent& rows,
                       const RowStarts& start_of) {
  for (int first = 0; first < tile.coord().columns; first += kColumnsPerSquareSum) {
    const Tile piece = tile.column_range(first, kColumnsPerSquareSum);
    store_part_of_rows(sums, row_sum(piece * piece), rows, start_of);
  }
}

void store_part_of_rows(const Argument& to, const Tile& by_row, const Extent& rows,
                        const RowStarts& start_of) {
  const int parts = to.extent(1);
  const TileCoord& coord = by_row.coord();
  // Two lanes of each quad store, one for the upper row and one for the lower.
  const Bool is_lower = lane_index() % 2 != 0;
  for (int upper = 0; upper < coord.row_fragments(); upper += 2) {
    const I32 row = coord.lane_row(upper) + lane_index() % 2 * kFragmentSize;
    const RowStart start = start_of(row);
    const I32 part = (start.column + coord.column) / coord.columns;
    store_floats(to.output() + square_sum_index(start.row, part, parts),
                 {select(is_lower, by_row.fragment(upper + 1, 0)[0], by_row.fragment(upper, 0)[0])},
                 (lane_index() % kQuadSize < 2) & (row < rows) & (part < parts));
  }
}

Tile totals_of_squares(const Argument& sums, const TileCoord& coord, const Extent& rows) {
  const int parts = sums.extent(1);
  const I32 own_part = lane_index() % kQuadSize;
  std::vector<F32> totals;
  for (int upper = 0; upper < coord.row_fragments(); upper += 2) {
    const I32 row = coord.lane_row(upper);
    const Pointer start = sums.input() + square_sum_index(row, own_part, parts);
    Tile::Neighbours both = {0, 0};
    for (int first = 0; first < parts; first += kQuadSize) {
      const Pointer from = start + first * kRowsPerSquareBlock;
      const Bool exists = (own_part + first < parts) & (row < rows);
      const std::vector<F32> pair =
          rows.is_static() && rows.most() % kRowsPerSquareBlock == 0
              ? load_floats(from, 2, exists)
              : std::vector{load_float(from, exists),
                            load_float(from + 1, exists & (row + kFragmentSize < rows))};
      both = {both[0] + pair[0], both[1] + pair[1]};
    }
    for (const F32 part : both) totals.push_back(sum_over_lanes(part, kQuadSize));
  }
  return {coord, [&](int row, int) { return Tile::Neighbours{totals[row], totals[row]}; }};
}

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
