#include "lang/simd_matrix.h"

#include "quark/lang/math.h"
#include "quark/lang/threads.h"

namespace quark::lang {
namespace {

// Place p of the depth, in fragment f of the four, holds column 4 p + f.
constexpr int kFragments = kSimdDepth / kFragmentSize;

Pointer row_of(const Matrix& matrix, I32 row) { return matrix.start_of(min(row, matrix.rows - 1)); }

}  // namespace

Tile load_simd_left(const Matrix& from, const Window& window, Location where) {
  const I32 first = window.column + lane_index() % kQuadSize * (2 * kFragments);
  std::vector<std::vector<F32>> rows;
  rows.reserve(window.row_fragments());
  for (int row = 0; row < window.row_fragments(); ++row) {
    rows.push_back(
        load_floats(row_of(from, window.lane_row(row)) + first, 2 * kFragments, true, where));
  }
  return {window, [&](int row, int fragment) {
            return Tile::Neighbours{rows[row].at(fragment), rows[row].at(kFragments + fragment)};
          }};
}

Tile load_simd_right(const Matrix& from, const Window& window, Location where) {
  const Window transposed{window.column, window.row, window.columns, window.rows};
  const I32 first = window.column + lane_index() / kQuadSize * kFragments;
  std::vector<std::array<std::vector<F32>, 2>> columns(transposed.column_fragments());
  for (int column = 0; column < transposed.column_fragments(); ++column) {
    for (const int i : {0, 1}) {
      columns[column].at(i) = load_floats(row_of(from, transposed.lane_column(column) + i) + first,
                                          kFragments, true, where);
    }
  }
  return {transposed, [&](int fragment, int column) {
            return Tile::Neighbours{columns[column][0].at(fragment),
                                    columns[column][1].at(fragment)};
          }};
}

void multiply_add(Tile& sum, const Tile& left, const Tile& right, Location where) {
  for (int depth = 0; depth < left.window().column_fragments(); ++depth) {
    for (int row = 0; row < sum.window().row_fragments(); ++row) {
      for (int column = 0; column < sum.window().column_fragments(); ++column) {
        const auto [a0, a1] = left.fragment(row, depth);
        const auto [b0, b1] = right.fragment(depth, column);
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
