// Moving tiles from and to global memory. A window may hang over the matrix's edges: the guards
// for that are always written, and the passes remove those that the shapes make needless.
#pragma once

#include <functional>

#include "lang/argument.h"
#include "lang/packed_tile.h"

namespace quark::lang {

/// Dense rows that start at multiples of 16 bytes, anywhere. Pages of a cache, pixels of an image
/// and one row shared by a group are all functions from a row to its address.
struct Matrix {
  int rows = 0;
  int columns = 0;  // A multiple of 8.
  std::function<Pointer(I32 row)> start_of;
};

Matrix input_matrix(const Argument& argument);
Matrix output_matrix(const Argument& argument);
/// A matrix of `rows` rows in which each row of `argument` serves an equal group of them.
Matrix grouped_matrix(const Argument& argument, int rows);

/// Past the last column, or where the guard is false, there are zeros. The last row repeats.
Tile load(const Matrix& from, const Window& window, Bool guard = true,
          Location where = Location::current());
PackedTile load_packed(const Matrix& from, const Window& window, Bool guard = true,
                       Location where = Location::current());

/// Where a tile will be stored. Making it early starts the loads that its addresses need.
class Destination {
 public:
  Destination(const Matrix& matrix, const Window& window);

  /// Converts to the matrix's type, and writes what lies inside it.
  void store(const Tile& tile, Location where = Location::current()) const;

 private:
  int rows_;
  int columns_;
  Window window_;
  std::vector<Pointer> starts_;
};

/// To the place of the tile's own window.
void store(const Matrix& to, const Tile& tile, Location where = Location::current());

}  // namespace quark::lang
