#include "lang/simd_matrix.h"

#include "quark/lang/math.h"
#include "quark/lang/threads.h"

namespace quark::lang {
namespace {

// Place p of the depth, in fragment f of the four, holds column 4 p + f.
constexpr int kFragments = kSimdK / kFragmentSize;

Tile load_a(const std::function<Pointer(I32 row, I32 column)>& at, int columns,
            const TileCoord& coord, Location where) {
  const I32 first = coord.column + lane_index() % kQuadSize * (2 * kFragments);
  std::vector<std::vector<F32>> rows;
  rows.reserve(coord.row_fragments());
  for (int row = 0; row < coord.row_fragments(); ++row) {
    rows.push_back(
        load_floats(at(coord.lane_row(row), first), 2 * kFragments, first < columns, where));
  }
  return {coord, [&](int row, int fragment) {
            return Tile::Neighbours{rows[row].at(fragment), rows[row].at(kFragments + fragment)};
          }};
}

}  // namespace

Tile load_simd_a(const Matrix& from, const TileCoord& coord, Location where) {
  return load_a(
      [&](I32 row, I32 column) { return from.start_of(min(row, from.rows - 1)) + column; },
      from.columns, coord, where);
}

Tile load_simd_a(const SharedTile& from, const TileCoord& coord, Location where) {
  return load_a(std::bind_front(&SharedTile::at, from), from.columns, coord, where);
}

Tile load(const SharedTile& from, const TileCoord& coord, Location where) {
  return {coord, [&](int row, int column) {
            const std::vector<F32> pair = load_floats(
                from.at(coord.lane_row(row), coord.lane_column(column)), 2, true, where);
            return Tile::Neighbours{pair[0], pair[1]};
          }};
}

Tile load_simd_b(const SharedTile& from, const TileCoord& coord, Location where) {
  const TileCoord transposed{coord.column, coord.row, coord.columns, coord.rows};
  const I32 first = coord.column + lane_index() / kQuadSize * kFragments;
  std::vector<std::array<std::vector<F32>, 2>> columns(transposed.column_fragments());
  for (int column = 0; column < transposed.column_fragments(); ++column) {
    for (const int i : {0, 1}) {
      columns[column].at(i) =
          load_floats(from.at(transposed.lane_column(column) + i, first), kFragments, true, where);
    }
  }
  return {transposed, [&](int fragment, int column) {
            return Tile::Neighbours{columns[column][0].at(fragment),
                                    columns[column][1].at(fragment)};
          }};
}

void multiply_add(Tile& sum, const Tile& a, const Tile& b, Location where) {
  for (int depth = 0; depth < a.coord().column_fragments(); ++depth) {
    for (int row = 0; row < sum.coord().row_fragments(); ++row) {
      for (int column = 0; column < sum.coord().column_fragments(); ++column) {
        const auto [a0, a1] = a.fragment(row, depth);
        const auto [b0, b1] = b.fragment(depth, column);
        Tile::Neighbours& c = sum.fragment(row, column);
        const ir::Values d =
            emit(ir::OpCode::kSimdMma, values_of(std::vector{a0, a1, b0, b1, c[0], c[1]}),
                 {F32::kType, F32::kType}, {}, where);
        c = {F32(d[0]), F32(d[1])};
      }
    }
  }
}

}  // namespace quark::lang
