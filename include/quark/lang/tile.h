// Part of a matrix, spread over a warp's registers as the tensor cores leave it.
//
// A tile is a grid of 8 x 8 fragments. In each, lane l holds row l / 4, columns 2 (l % 4) and the
// next. `mma.sync` and `wgmma` agree on this, and Metal's lanes are numbered so that
// `simdgroup_matrix` does too. So one epilogue serves them all.
#pragma once

#include <array>
#include <functional>
#include <vector>

#include "quark/lang/argument.h"

namespace quark::lang {

inline constexpr int kFragmentSize = 8;
/// The lanes that share a row.
inline constexpr int kQuadSize = 4;

/// Where a tile lies in its matrix.
struct TileCoord {
  I32 row;
  I32 column;
  int rows = 0;
  int columns = 0;

  int row_fragments() const { return rows / kFragmentSize; }
  int column_fragments() const { return columns / kFragmentSize; }
  /// This lane's row, and the first of its two columns, in that fragment.
  I32 lane_row(int fragment) const;
  I32 lane_column(int fragment) const;

  TileCoord at_column(I32 first) const { return {row, first, rows, columns}; }
  TileCoord row_range(I32 offset, int count) const {
    return {row + offset, column, count, columns};
  }
  TileCoord column_range(I32 offset, int count) const {
    return {row, column + offset, rows, count};
  }
};

class Tile {
 public:
  /// What one lane holds of one fragment.
  using Neighbours = std::array<F32, 2>;

  Tile(const TileCoord& coord, F32 everywhere);
  Tile(const TileCoord& coord, const std::function<Neighbours(int row, int column)>& of_fragment);
  static Tile zeros(const TileCoord& coord) { return {coord, F32(0)}; }
  /// The same value along each row.
  static Tile by_row(const TileCoord& coord, const std::function<F32(I32 row)>& of_row);

  const TileCoord& coord() const { return coord_; }
  Neighbours& fragment(int row, int column) { return values_.at(index(row, column)); }
  const Neighbours& fragment(int row, int column) const { return values_.at(index(row, column)); }

  Tile row_range(int offset, int count) const;
  Tile column_range(int offset, int count) const;

  /// This lane's numbers, fragment by fragment.
  std::vector<F32> registers() const;
  static Tile from_registers(const TileCoord& coord, const std::vector<F32>& registers);
  void add_slots(Slots& slots);

 private:
  size_t index(int row, int column) const;

  TileCoord coord_;
  std::vector<Neighbours> values_;
};

// A result lies where the first operand does.

Tile map(const Tile& a, const std::function<F32(F32)>& function);
Tile map(const Tile& a, const Tile& b, const std::function<F32(F32, F32)>& function);
Tile map_neighbours(
    const Tile& a, const Tile& b,
    const std::function<Tile::Neighbours(Tile::Neighbours, Tile::Neighbours)>& function);

Tile operator+(const Tile& a, const Tile& b);
Tile operator-(const Tile& a, const Tile& b);
Tile operator*(const Tile& a, const Tile& b);
Tile operator+(const Tile& a, F32 b);
Tile operator*(const Tile& a, F32 b);
Tile rsqrt(const Tile& a);

Tile join_columns(const Tile& left, const Tile& right);

/// Each element becomes the sum of its row. The passes merge what is then done to the copies.
Tile row_sum(const Tile& a);
Tile row_mean(const Tile& a);

// These two take a matrix of any layout, and a tile whose first column is a multiple of 8.

/// A vector is one row, and an extent of 1 is broadcast. Past the edges there are zeros.
Tile load(const Argument& from, const TileCoord& coord, Location where = Location::current());
/// Converts to the matrix's type, and writes what lies inside it.
void store(const Argument& to, const Tile& tile, Location where = Location::current());

}  // namespace quark::lang
