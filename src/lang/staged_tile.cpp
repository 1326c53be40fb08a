#include "lang/staged_tile.h"

#include "lang/kernel.h"

namespace quark::lang {

StagedTile::StagedTile(const SharedTile& tile)
    : tile_(tile), chunks_(ceil_div(tile.rows * chunks_per_row(), geometry().threads)) {}

I32 StagedTile::own_row(int round) const {
  return thread_index() / chunks_per_row() + round * geometry().threads / chunks_per_row();
}

void StagedTile::fetch(const Gather& from, I32 row, I32 column, Location where) {
  for (int round = 0; round < std::ssize(chunks_); ++round) {
    const I32 own = own_row(round);
    // A gather may read a table for its row, so threads without one ask for the last.
    const Chunk chunk =
        from(row + min(own, tile_.rows - 1), column + own_chunk() * tile_.chunk_columns());
    chunks_[round] = load_values(chunk.start, U32::kType, kChunkBytes / size_of(U32::kType),
                                 chunk.is_present & (own < tile_.rows), where);
  }
}

void StagedTile::publish(Location where) const {
  for (int round = 0; round < std::ssize(chunks_); ++round) {
    const I32 own = own_row(round);
    store_values(tile_.chunk_at(own, own_chunk()), chunks_[round], own < tile_.rows, where);
  }
}

void StagedTile::add_slots(Slots& slots) {
  for (ir::Values& chunk : chunks_) {
    for (ir::Value& word : chunk) slots.push_back(&word);
  }
}

}  // namespace quark::lang
