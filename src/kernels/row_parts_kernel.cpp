#include "kernels/row_parts_kernel.h"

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
  // A lane of each quad stores for the upper row, and the next for the lower if there is one.
  const int at_once = std::min(coord.row_fragments(), 2);
  const I32 own = lane_index() % at_once;
  for (int upper = 0; upper < coord.row_fragments(); upper += 2) {
    const I32 row = coord.lane_row(upper) + own * kFragmentSize;
    const RowStart start = start_of(row);
    const I32 part = (start.column + coord.column) / coord.columns;
    store_floats(
        to.output() + square_sum_index(start.row, part, parts),
        {select(own != 0, by_row.fragment(upper + at_once - 1, 0)[0],
                by_row.fragment(upper, 0)[0])},
        (lane_index() % kQuadSize < at_once) & (row < rows) & (part < parts) & start.exists);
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

}  // namespace quark::kernels
