#include "lang/tile.h"

#include "core/check.h"
#include "lang/kernel.h"
#include "lang/sync.h"
#include "quark/lang/math.h"

namespace quark::lang {
namespace {

Tile reduce_rows(const Tile& a, const std::function<F32(F32, F32)>& combine) {
  std::vector<F32> results;
  for (int row = 0; row < a.window().row_fragments(); ++row) {
    F32 result = combine(a.fragment(row, 0)[0], a.fragment(row, 0)[1]);
    for (int column = 1; column < a.window().column_fragments(); ++column) {
      for (const F32 value : a.fragment(row, column)) result = combine(result, value);
    }
    for (const int mask : {1, 2}) result = combine(result, shuffle_xor(result, mask));
    results.push_back(result);
  }
  return {a.window(), [&](int row, int) { return Tile::Neighbours{results[row], results[row]}; }};
}

}  // namespace

I32 Window::lane_row(int fragment) const {
  return row + lane_index() / kQuadSize + fragment * kFragmentSize;
}

I32 Window::lane_column(int fragment) const {
  return column + lane_index() % kQuadSize * 2 + fragment * kFragmentSize;
}

Tile::Tile(const Window& window, F32 everywhere)
    : Tile(window, [&](int, int) { return Neighbours{everywhere, everywhere}; }) {}

Tile::Tile(const Window& window, const std::function<Neighbours(int, int)>& of_fragment)
    : window_(window) {
  require<KernelError>(window.rows % kFragmentSize == 0 && window.columns % kFragmentSize == 0,
                       "a tile's sides are multiples of 8, got {} x {}", window.rows,
                       window.columns);
  for (int column = 0; column < window.column_fragments(); ++column) {
    for (int row = 0; row < window.row_fragments(); ++row) {
      values_.push_back(of_fragment(row, column));
    }
  }
}

// Columns outermost: for 16 rows this is the order of a wgmma's accumulators.
size_t Tile::index(int row, int column) const { return column * window_.row_fragments() + row; }

Tile Tile::by_row(const Window& window, const std::function<F32(I32)>& of_row) {
  std::vector<F32> rows;
  rows.reserve(window.row_fragments());
  for (int row = 0; row < window.row_fragments(); ++row)
    rows.push_back(of_row(window.lane_row(row)));
  return {window, [&](int row, int) { return Neighbours{rows[row], rows[row]}; }};
}

Tile Tile::row_range(int offset, int count) const {
  return {{window_.row + offset, window_.column, count, window_.columns},
          [&](int row, int column) { return fragment(offset / kFragmentSize + row, column); }};
}

Tile Tile::column_range(int offset, int count) const {
  return {window_.column_range(offset, count),
          [&](int row, int column) { return fragment(row, offset / kFragmentSize + column); }};
}

std::vector<F32> Tile::registers() const {
  std::vector<F32> all;
  for (const Neighbours& pair : values_) all.insert(all.end(), pair.begin(), pair.end());
  return all;
}

Tile Tile::from_registers(const Window& window, const std::vector<F32>& registers) {
  size_t taken = 0;
  return {window, [&](int, int) {
            taken += 2;
            return Neighbours{registers.at(taken - 2), registers.at(taken - 1)};
          }};
}

void Tile::add_slots(Slots& slots) {
  for (Neighbours& pair : values_) {
    for (F32& value : pair) value.add_slots(slots);
  }
}

Tile map(const Tile& a, const std::function<F32(F32)>& function) {
  return map(a, a, [&](F32 x, F32) { return function(x); });
}

Tile map(const Tile& a, const Tile& b, const std::function<F32(F32, F32)>& function) {
  return map_neighbours(a, b, [&](Tile::Neighbours x, Tile::Neighbours y) {
    return Tile::Neighbours{function(x[0], y[0]), function(x[1], y[1])};
  });
}

Tile map_neighbours(
    const Tile& a, const Tile& b,
    const std::function<Tile::Neighbours(Tile::Neighbours, Tile::Neighbours)>& function) {
  const Window& left = a.window();
  const Window& right = b.window();
  require<KernelError>(left.rows == right.rows && left.columns == right.columns,
                       "cannot combine a {} x {} tile with a {} x {} one", left.rows, left.columns,
                       right.rows, right.columns);
  return {left, [&](int row, int column) {
            return function(a.fragment(row, column), b.fragment(row, column));
          }};
}

Tile operator+(const Tile& a, const Tile& b) {
  return map(a, b, [](F32 x, F32 y) { return x + y; });
}
Tile operator-(const Tile& a, const Tile& b) {
  return map(a, b, [](F32 x, F32 y) { return x - y; });
}
Tile operator*(const Tile& a, const Tile& b) {
  return map(a, b, [](F32 x, F32 y) { return x * y; });
}
Tile operator+(const Tile& a, F32 b) { return a + Tile(a.window(), b); }
Tile operator*(const Tile& a, F32 b) { return a * Tile(a.window(), b); }
Tile rsqrt(const Tile& a) {
  return map(a, [](F32 x) { return rsqrt(x); });
}

Tile join_columns(const Tile& left, const Tile& right) {
  Window both = left.window();
  const int seam = both.column_fragments();
  both.columns += right.window().columns;
  return {both, [&](int row, int column) {
            return column < seam ? left.fragment(row, column) : right.fragment(row, column - seam);
          }};
}

Tile row_sum(const Tile& a) { return reduce_rows(a, std::plus()); }

Tile row_peak(const Tile& a) {
  // Magnitudes have the order of their bits, in which NaN comes last. `max` of floats would drop
  // it.
  return reduce_rows(
      map(a, [](F32 x) { return bitcast<F32>(bitcast<U32>(x) & 0x7FFFFFFF); }),
      [](F32 x, F32 y) { return bitcast<F32>(max(bitcast<U32>(x), bitcast<U32>(y))); });
}

Tile row_mean(const Tile& a) { return row_sum(a) * (1.0 / a.window().columns); }

}  // namespace quark::lang
