// Moving tiles from and to global memory. A tile may hang over the matrix's edges: the guards
// for that are always written, and the passes remove those that the shapes make needless.
#pragma once

#include <functional>

#include "lang/argument.h"
#include "lang/packed_tile.h"

namespace quark::lang {

/// Dense rows that start at multiples of 16 bytes, anywhere. Pages of a cache, pixels of an image
/// and one row shared by a group are all functions from a row to its address.
struct Matrix {
  Extent rows;
  int columns = 0;  // A multiple of 8.
  std::function<Pointer(I32 row)> start_of;
  std::function<Bool(I32 row)> has_row;  // Optional. Stores skip the rows that it denies.
};

/// A vector becomes one row.
Argument as_matrix(const Argument& tensor, Location where = Location::current());
/// Whether it can be a `Matrix`.
bool has_aligned_rows(const Argument& matrix);
/// As the public `load`, where each of the matrix's rows serves an equal group of so many.
Tile load_grouped(const Argument& matrix, const Extent& rows, const TileCoord& coord,
                  Location where = Location::current());

Matrix input_matrix(const Argument& argument);
Matrix output_matrix(const Argument& argument);
/// Which of so many equal groups of `rows` rows has this one.
I32 group_of(I32 row, const Extent& rows, const Extent& groups);
/// A matrix of `rows` rows in which each row of `argument` serves an equal group of them.
Matrix grouped_matrix(const Argument& argument, const Extent& rows);

/// Past the last column, or where the guard is false, there are zeros. The last row repeats.
Tile load(const Matrix& from, const TileCoord& coord, Bool guard = true,
          Location where = Location::current());
/// Rows that do not exist are zeros, so that it reads nothing that another warp writes in place.
Tile load_own_rows(const Matrix& from, const TileCoord& coord,
                   Location where = Location::current());
PackedTile load_packed(const Matrix& from, const TileCoord& coord, Bool guard = true,
                       Location where = Location::current());

/// Where a tile will be stored. Making it early starts the loads that its addresses need.
class Destination {
 public:
  Destination(const Matrix& matrix, const TileCoord& coord);

  /// Converts to the matrix's type, and writes what lies inside it.
  void store(const Tile& tile, Location where = Location::current()) const;

 private:
  /// These two take four fragments at a time, and return how many columns of them they stored.
  int store_halves(const Tile& tile, Location where) const;
  int store_bytes(const Tile& tile, Location where) const;
  void store_fragment_row(int row, int first_fragment, const ir::Values& words,
                          Location where) const;

  int columns_;
  TileCoord coord_;
  std::vector<Pointer> starts_;
  std::vector<Bool> rows_inside_;
};

/// To the tile's own place.
void store(const Matrix& to, const Tile& tile, Location where = Location::current());

/// Stores 16 rows of a tile as e4m3, with the 16 numbers of column c at `start + c * stride`.
void store_transposed(const Pointer& start, int64_t stride, const Tile& tile, Bool guard,
                      Location where = Location::current());

/// A *swizzled* matrix of f32 consists of whole blocks of 8 x 32. Each lies where it usually would,
/// but holds its numbers in the order of a warp's registers, so that accesses take whole cache
/// lines.
inline constexpr int kSwizzledColumns = 32;
Tile load_swizzled(const Matrix& from, const TileCoord& coord,
                   Location where = Location::current());
void store_swizzled(const Matrix& to, const Tile& tile, Location where = Location::current());

}  // namespace quark::lang
