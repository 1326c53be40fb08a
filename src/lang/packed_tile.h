#pragma once

#include <vector>

#include "lang/tile.h"

namespace quark::lang {

/// A tile as tensor cores take it. A fragment is 8 rows of 16 bytes, of which each lane has 4 in a
/// register: two halves, or four numbers of fp8.
class PackedTile {
 public:
  PackedTile(int rows, int columns, int element_bytes = 2);

  int rows() const { return rows_; }
  int columns() const { return columns_; }
  int fragment_columns() const { return 16 / element_bytes_; }
  ir::Value& fragment(int row, int column) { return words_.at(index(row, column)); }
  ir::Value fragment(int row, int column) const { return words_.at(index(row, column)); }
  /// The four registers of the left operand, 2 x 2 fragments, that starts at that fragment.
  ir::Values a_operand(int row, int column) const;

  PackedTile column_range(int offset, int count) const;
  void add_slots(Slots& slots);

 private:
  size_t index(int row, int column) const { return column * (rows_ / kFragmentSize) + row; }

  int rows_;
  int columns_;
  int element_bytes_;
  ir::Values words_;
};

/// These two are for halves, whose fragments match a tile's.
PackedTile pack(const Tile& tile, DType half);
Tile unpack(const PackedTile& packed, const TileCoord& coord);

}  // namespace quark::lang
