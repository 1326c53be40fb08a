// Tiles of a matrix whose layout is not promised.
#include "lang/kernel.h"
#include "lang/matrix.h"

namespace quark::lang {
namespace {

Pointer element(const Argument& matrix, const Pointer& start, I32 row, I32 column) {
  return start.advanced(row, matrix.step(0))
      .advanced(matrix.size(1) == 1 ? 0 : column, matrix.step(1));
}

Tile load_where(const Argument& matrix, const TileCoord& coord,
                const std::function<I32(I32)>& row_of, const std::function<Bool(I32)>& has_row,
                Location where) {
  const bool has_pairs = has_aligned_rows(matrix);
  return {coord, [&](int row, int column) -> Tile::Neighbours {
            const auto fetch = [&](I32 first, int count) {
              const Bool has_column = matrix.size(1) == 1 ? Bool(true) : first < matrix.size(1);
              return load_floats(
                  element(matrix, matrix.input(), row_of(coord.lane_row(row)), first), count,
                  has_row(coord.lane_row(row)) & has_column, where);
            };
            const I32 first = coord.lane_column(column);
            if (!has_pairs) return {fetch(first, 1)[0], fetch(first + 1, 1)[0]};
            const std::vector<F32> pair = fetch(first, 2);
            return {pair[0], pair[1]};
          }};
}

}  // namespace

Argument as_matrix(const Argument& tensor, Location where) {
  expect(tensor && (tensor.shape.size() == 1 || tensor.shape.size() == 2), where,
         "'{}' must have one or two axes, but has {}", tensor.name, tensor.shape.size());
  Argument matrix = tensor;
  if (tensor.shape.size() == 1) {
    matrix.shape.insert(matrix.shape.begin(), 1);
    matrix.strides.insert(matrix.strides.begin(), 0);
  }
  return matrix;
}

bool has_aligned_rows(const Argument& matrix) {
  constexpr int kBytes = 16;
  const bool has_aligned_steps =
      matrix.shape[0] == 1 ||
      (matrix.strides[0] >= 0 && matrix.strides[0] * size_of(matrix.dtype) % kBytes == 0);
  return matrix.alignment == kBytes && has_aligned_steps && matrix.strides[1] == 1 &&
         matrix.shape[1] > 0 && matrix.shape[1] % kFragmentSize == 0;
}

Tile load_grouped(const Argument& matrix, const Extent& rows, const TileCoord& coord,
                  Location where) {
  return load_where(
      matrix, coord, [&](I32 row) { return group_of(row, rows, matrix.size(0)); },
      [&](I32 row) { return matrix.size(0) == 1 ? Bool(true) : row < rows; }, where);
}

Tile load(const Argument& from, const TileCoord& coord, Location where) {
  const Argument matrix = as_matrix(from, where);
  const bool is_broadcast = matrix.size(0) == 1;
  return load_where(
      matrix, coord, [&](I32 row) { return is_broadcast ? 0 : row; },
      [&](I32 row) { return is_broadcast ? Bool(true) : row < matrix.size(0); }, where);
}

void store(const Argument& to, const Tile& tile, Location where) {
  const Argument matrix = as_matrix(to, where);
  const TileCoord& coord = tile.coord();
  if (has_aligned_rows(matrix) && coord.row_fragments() % 2 == 0)
    return store(output_matrix(matrix), tile, where);
  for (int row = 0; row < coord.row_fragments(); ++row) {
    for (int i = 0; i < 2 * coord.column_fragments(); ++i) {
      const I32 column = coord.lane_column(i / 2) + i % 2;
      store_floats(element(matrix, matrix.output(), coord.lane_row(row), column),
                   {tile.fragment(row, i / 2).at(i % 2)},
                   (coord.lane_row(row) < matrix.size(0)) & (column < matrix.size(1)), where);
    }
  }
}

}  // namespace quark::lang
