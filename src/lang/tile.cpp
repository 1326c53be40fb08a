#include "lang/tile.h"

#include "core/check.h"
#include "lang/kernel.h"
#include "lang/sync.h"
#include "quark/lang/math.h"

namespace quark::lang {

I32 TileCoord::lane_row(int fragment) const {
  return row + lane_index() / kQuadSize + fragment * kFragmentSize;
}

I32 TileCoord::lane_column(int fragment) const {
  return column + lane_index() % kQuadSize * 2 + fragment * kFragmentSize;
}

Tile::Tile(const TileCoord& coord, F32 everywhere)
    : Tile(coord, [&](int, int) { return Neighbours{everywhere, everywhere}; }) {}

Tile::Tile(const TileCoord& coord, const std::function<Neighbours(int, int)>& of_fragment)
    : coord_(coord) {
  require<KernelError>(coord.rows % kFragmentSize == 0 && coord.columns % kFragmentSize == 0,
                       "a tile's sides are multiples of 8, got {} x {}", coord.rows, coord.columns);
  for (int column = 0; column < coord.column_fragments(); ++column) {
    for (int row = 0; row < coord.row_fragments(); ++row) {
      values_.push_back(of_fragment(row, column));
    }
  }
}

// Columns outermost: for 16 rows this is the order of a wgmma's accumulators.
size_t Tile::index(int row, int column) const { return column * coord_.row_fragments() + row; }

Tile Tile::by_row(const TileCoord& coord, const std::function<F32(I32)>& of_row) {
  std::vector<F32> rows;
  rows.reserve(coord.row_fragments());
  for (int row = 0; row < coord.row_fragments(); ++row) rows.push_back(of_row(coord.lane_row(row)));
  return {coord, [&](int row, int) { return Neighbours{rows[row], rows[row]}; }};
}

Tile Tile::row_range(int offset, int count) const {
  return {{coord_.row + offset, coord_.column, count, coord_.columns},
          [&](int row, int column) { return fragment(offset / kFragmentSize + row, column); }};
}

Tile Tile::column_range(int offset, int count) const {
  return {coord_.column_range(offset, count),
          [&](int row, int column) { return fragment(row, offset / kFragmentSize + column); }};
}

std::vector<F32> Tile::registers() const {
  std::vector<F32> all;
  for (const Neighbours& pair : values_) all.insert(all.end(), pair.begin(), pair.end());
  return all;
}

Tile Tile::from_registers(const TileCoord& coord, const std::vector<F32>& registers) {
  size_t taken = 0;
  return {coord, [&](int, int) {
            taken += 2;
            return Neighbours{registers.at(taken - 2), registers.at(taken - 1)};
          }};
}

void Tile::add_slots(Slots& slots) {
  for (Neighbours& pair : values_) {
    for (F32& value : pair) value.add_slots(slots);
  }
}

IntegerTile IntegerTile::filled(const TileCoord& coord, I32 value) {
  return {coord, ir::Values(coord.rows * coord.columns / ir::kWarpSize, value.ir())};
}

void IntegerTile::add_slots(Slots& slots) {
  for (ir::Value& value : registers) slots.push_back(&value);
}

Tile map(const IntegerTile& a, const std::function<F32(I32)>& function) {
  std::vector<F32> results;
  for (const ir::Value value : a.registers) results.push_back(function(I32(value)));
  return Tile::from_registers(a.coord, results);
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
  const TileCoord& left = a.coord();
  const TileCoord& right = b.coord();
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
Tile operator+(const Tile& a, F32 b) { return a + Tile(a.coord(), b); }
Tile operator*(const Tile& a, F32 b) { return a * Tile(a.coord(), b); }
Tile rsqrt(const Tile& a) {
  return map(a, [](F32 x) { return rsqrt(x); });
}

Tile join_columns(const Tile& left, const Tile& right) {
  TileCoord both = left.coord();
  const int seam = both.column_fragments();
  both.columns += right.coord().columns;
  return {both, [&](int row, int column) {
            return column < seam ? left.fragment(row, column) : right.fragment(row, column - seam);
          }};
}

Tile row_sum(const Tile& a) {
  std::vector<F32> sums;
  for (int row = 0; row < a.coord().row_fragments(); ++row) {
    F32 sum = a.fragment(row, 0)[0] + a.fragment(row, 0)[1];
    for (int column = 1; column < a.coord().column_fragments(); ++column) {
      for (const F32 value : a.fragment(row, column)) sum = sum + value;
    }
    for (const int mask : {1, 2}) sum = sum + shuffle_xor(sum, mask);
    sums.push_back(sum);
  }
  return {a.coord(), [&](int row, int) { return Tile::Neighbours{sums[row], sums[row]}; }};
}

Tile row_mean(const Tile& a) { return row_sum(a) * (1.0 / a.coord().columns); }

}  // namespace quark::lang
