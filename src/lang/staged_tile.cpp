#include "lang/staged_tile.h"

#include "lang/kernel.h"

namespace quark::lang {

StagedTile::StagedTile(DType dtype, int rows, int columns)
    : matrix_{rows, columns,
              [room = shared_buffer(DType::kU8, bytes(dtype, rows, columns)), dtype, columns](
                  I32 row) { return room.advanced(row, bytes(dtype, 1, columns)).as(dtype); }},
      chunk_columns_(kChunkBytes / size_of(dtype)),
      chunks_(ceil_div(rows * chunks_per_row(), geometry().threads)) {}

I32 StagedTile::own_row(int round) const {
  return thread_index() / chunks_per_row() + round * geometry().threads / chunks_per_row();
}

I32 StagedTile::own_column() const { return thread_index() % chunks_per_row() * chunk_columns_; }

void StagedTile::fetch(const Gather& from, I32 row, I32 column, Location where) {
  for (int round = 0; round < std::ssize(chunks_); ++round) {
    const I32 own = own_row(round);
    // A gather may read a table for its row, so threads without one ask for the last.
    const Chunk chunk = from(row + min(own, matrix_.rows - 1), column + own_column());
    chunks_[round] = load_values(chunk.start, U32::kType, kChunkBytes / size_of(U32::kType),
                                 chunk.is_present & (own < matrix_.rows), where);
  }
}

void StagedTile::publish(Location where) const {
  for (int round = 0; round < std::ssize(chunks_); ++round) {
    const I32 own = own_row(round);
    store_values(matrix_.start_of(own) + own_column(), chunks_[round], own < matrix_.rows, where);
  }
}

void StagedTile::add_slots(Slots& slots) {
  for (ir::Values& chunk : chunks_) {
    for (ir::Value& word : chunk) slots.push_back(&word);
  }
}

}  // namespace quark::lang
