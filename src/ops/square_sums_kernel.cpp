#include "ops/square_sums_kernel.h"

#include "lang/kernel.h"
#include "lang/sync.h"

namespace quark::ops {

using namespace lang;

void store_square_sums(const Matrix& sums, const Tile& tile) {
  for (int first = 0; first < tile.window().columns; first += kColumnsPerSquareSum) {
    const Tile part = tile.column_range(first, kColumnsPerSquareSum);
    const Tile totals = row_sum(part * part);
    const I32 column = part.window().column / kColumnsPerSquareSum;
    for (int fragment = 0; fragment < part.window().row_fragments(); ++fragment) {
      const I32 row = part.window().lane_row(fragment);
      const Bool writes =
          (lane_index() % kQuadSize == 0) & (row < sums.rows) & (column < sums.columns);
      store_floats(sums.start_of(row) + column, {totals.fragment(fragment, 0)[0]}, writes);
    }
  }
}

F32 total_of_squares(const Argument& sums, I32 row) {
  const int parts = sums.extent(1);
  const int widest = 16 / size_of(sums.dtype);
  const int width = parts % widest == 0 ? widest : 1;
  const Pointer start = sums.input().advanced(min(row, sums.extent(0) - 1), parts);
  F32 total = 0;
  for (int first = 0; first < parts; first += kQuadSize * width) {
    const I32 own = lane_index() % kQuadSize * width + first;
    for (const F32 part : load_floats(start + own, width, own < parts)) total = total + part;
  }
  return sum_over_lanes(total, kQuadSize);
}

}  // namespace quark::ops
