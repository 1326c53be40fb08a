#include "lang/packed_tile.h"

#include <algorithm>

namespace quark::lang {

PackedTile::PackedTile(int rows, int columns, int element_bytes)
    : rows_(rows),
      columns_(columns),
      element_bytes_(element_bytes),
      words_(index(0, columns / fragment_columns())) {}

ir::Values PackedTile::a_operand(int row, int column) const {
  return {fragment(row, column), fragment(row + 1, column), fragment(row, column + 1),
          fragment(row + 1, column + 1)};
}

PackedTile PackedTile::column_range(int offset, int count) const {
  PackedTile part(rows_, count, element_bytes_);
  std::copy_n(&words_.at(index(0, offset / fragment_columns())), part.words_.size(),
              part.words_.begin());
  return part;
}

void PackedTile::add_slots(Slots& slots) {
  for (ir::Value& word : words_) slots.push_back(&word);
}

PackedTile pack(const Tile& tile, DType half) {
  const TileCoord& coord = tile.coord();
  PackedTile packed(coord.rows, coord.columns);
  for (int column = 0; column < coord.column_fragments(); ++column) {
    for (int row = 0; row < coord.row_fragments(); ++row) {
      const auto [low, high] = tile.fragment(row, column);
      packed.fragment(row, column) = pack({low, high}, half);
    }
  }
  return packed;
}

Tile unpack(const PackedTile& packed, const TileCoord& coord) {
  return {coord, [&](int row, int column) {
            const std::vector<F32> pair = unpack(packed.fragment(row, column));
            return Tile::Neighbours{pair[0], pair[1]};
          }};
}

}  // namespace quark::lang
