#include "lang/matrix.h"

#include "lang/kernel.h"
#include "lang/sync.h"

namespace quark::lang {
namespace {

Matrix strided_matrix(const Argument& argument, const Pointer& base) {
  return {argument.extent(0), argument.extent(1),
          [base, stride = argument.stride(0)](I32 row) { return base.advanced(row, stride); }};
}

std::vector<Pointer> lane_rows(const Matrix& matrix, const Window& window) {
  std::vector<Pointer> starts;
  starts.reserve(window.row_fragments());
  for (int row = 0; row < window.row_fragments(); ++row) {
    starts.push_back(matrix.start_of(min(window.lane_row(row), matrix.rows - 1)));
  }
  return starts;
}

/// Lane i of each quad gets value i of all four lanes.
std::vector<U32> transpose_in_quad(std::vector<U32> values) {
  for (const int mask : {1, 2}) {
    const Bool is_upper = (lane_index() & mask) != 0;
    for (int low = 0; low < kQuadSize; ++low) {
      const int high = low | mask;
      if (high == low) continue;
      const U32 received = shuffle_xor(select(is_upper, values[low], values[high]), mask);
      values[low] = select(is_upper, received, values[low]);
      values[high] = select(is_upper, values[high], received);
    }
  }
  return values;
}

/// One row of four fragments, rearranged so that each lane has a whole fragment's 16 bytes of it.
ir::Values gather_fragments(const Tile& tile, int row, int first_column, DType half) {
  std::vector<U32> words;
  for (int column = first_column; column < first_column + kQuadSize; ++column) {
    const auto [low, high] = tile.fragment(row, column);
    words.emplace_back(emit(ir::OpCode::kBitcast, {pack(low, high, half).value}, {U32::kType})[0]);
  }
  return values_of(transpose_in_quad(words));
}

}  // namespace

Matrix input_matrix(const Argument& argument) { return strided_matrix(argument, argument.input()); }

Matrix output_matrix(const Argument& argument) {
  return strided_matrix(argument, argument.output());
}

Matrix grouped_matrix(const Argument& argument, int rows) {
  const Matrix groups = input_matrix(argument);
  return {rows, groups.columns,
          [=](I32 row) { return groups.start_of(row / (rows / groups.rows)); }};
}

Tile load(const Matrix& from, const Window& window, Bool guard, Location where) {
  const std::vector<Pointer> starts = lane_rows(from, window);
  return {window, [&](int row, int column) {
            const I32 first = window.lane_column(column);
            const std::vector<F32> pair =
                load_floats(starts[row] + first, 2, guard & (first < from.columns), where);
            return Tile::Neighbours{pair[0], pair[1]};
          }};
}

PackedTile load_packed(const Matrix& from, const Window& window, Bool guard, Location where) {
  const std::vector<Pointer> starts = lane_rows(from, window);
  PackedTile tile(window.rows, window.columns);
  for (int column = 0; column < window.column_fragments(); ++column) {
    const I32 first = window.lane_column(column);
    for (int row = 0; row < window.row_fragments(); ++row) {
      tile.fragment(row, column) = load_values(starts[row] + first, pair_type(starts[row].dtype), 1,
                                               guard & (first < from.columns), where)[0];
    }
  }
  return tile;
}

Destination::Destination(const Matrix& matrix, const Window& window)
    : rows_(matrix.rows),
      columns_(matrix.columns),
      window_(window),
      starts_(lane_rows(matrix, window)) {}

void Destination::store(const Tile& tile, Location where) const {
  for (int row = 0; row < window_.row_fragments(); ++row) {
    const Pointer& start = starts_[row];
    const Bool row_is_inside = window_.lane_row(row) < rows_;
    int column = 0;
    // A quad's four pairs of halves fill only half a 32-byte sector, so they are regrouped.
    for (; is_half(start.dtype) && column + kQuadSize <= window_.column_fragments();
         column += kQuadSize) {
      const I32 first = window_.column + (lane_index() % kQuadSize + column) * kFragmentSize;
      store_values(start + first, gather_fragments(tile, row, column, start.dtype),
                   row_is_inside & (first < columns_), where);
    }
    for (; column < window_.column_fragments(); ++column) {
      const I32 first = window_.lane_column(column);
      const auto [low, high] = tile.fragment(row, column);
      store_floats(start + first, {low, high}, row_is_inside & (first < columns_), where);
    }
  }
}

void store(const Matrix& to, const Tile& tile, Location where) {
  Destination(to, tile.window()).store(tile, where);
}

}  // namespace quark::lang
