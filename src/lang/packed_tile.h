#pragma once

#include <vector>

#include "lang/tile.h"

namespace quark::lang {

/// A tile of f16 or bf16 as tensor cores take it: each lane's two neighbours share a register.
class PackedTile {
 public:
  PackedTile(int rows, int columns);

  int rows() const { return rows_; }
  int columns() const { return columns_; }
  ir::Value& fragment(int row, int column) { return pairs_.at(index(row, column)); }
  ir::Value fragment(int row, int column) const { return pairs_.at(index(row, column)); }
  /// The four registers of the 16 x 16 left operand that starts at that fragment.
  ir::Values left_operand(int row, int column) const;

  PackedTile column_range(int offset, int count) const;
  void add_slots(Slots& slots);

 private:
  size_t index(int row, int column) const { return column * (rows_ / kFragmentSize) + row; }

  int rows_;
  int columns_;
  ir::Values pairs_;
};

PackedTile pack(const Tile& tile, DType half);
Tile unpack(const PackedTile& packed, const Window& window);

}  // namespace quark::lang
