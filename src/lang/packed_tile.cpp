#include "lang/packed_tile.h"

#include <algorithm>

namespace quark::lang {

PackedTile::PackedTile(int rows, int columns)
    : rows_(rows), columns_(columns), pairs_(index(0, columns / kFragmentSize)) {}

ir::Values PackedTile::left_operand(int row, int column) const {
  return {fragment(row, column), fragment(row + 1, column), fragment(row, column + 1),
          fragment(row + 1, column + 1)};
}

PackedTile PackedTile::column_range(int offset, int count) const {
  PackedTile part(rows_, count);
  std::copy_n(&pairs_.at(index(0, offset / kFragmentSize)), part.pairs_.size(),
              part.pairs_.begin());
  return part;
}

void PackedTile::add_slots(Slots& slots) {
  for (ir::Value& pair : pairs_) slots.push_back(&pair);
}

PackedTile pack(const Tile& tile, DType half) {
  const Window& window = tile.window();
  PackedTile packed(window.rows, window.columns);
  for (int column = 0; column < window.column_fragments(); ++column) {
    for (int row = 0; row < window.row_fragments(); ++row) {
      const auto [low, high] = tile.fragment(row, column);
      packed.fragment(row, column) = pack(low, high, half).value;
    }
  }
  return packed;
}

Tile unpack(const PackedTile& packed, const Window& window) {
  return {window, [&](int row, int column) { return unpack(Pair{packed.fragment(row, column)}); }};
}

}  // namespace quark::lang
