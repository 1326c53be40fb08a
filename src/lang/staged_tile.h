// Feeding shared memory through registers, for targets with no asynchronous copy.
#pragma once

#include "lang/gather.h"
#include "lang/shared_tile.h"

namespace quark::lang {

/// A tile in shared memory, and its next contents in the block's registers. A loop fetches before
/// it computes, so that the loads travel meanwhile.
class StagedTile {
 public:
  StagedTile(DType dtype, int rows, int columns);

  /// A chunk of padding after each row spreads a column over the banks.
  static constexpr int bytes(DType dtype, int rows, int columns) {
    return rows * (columns * size_of(dtype) + kChunkBytes);
  }

  /// Loads the part of `from` whose corner is at `row` and `column`.
  void fetch(const Gather& from, I32 row, I32 column, Location where = Location::current());
  /// Stores what was fetched. It needs a barrier on each side.
  void publish(Location where = Location::current()) const;

  const Matrix& matrix() const { return matrix_; }
  void add_slots(Slots& slots);

 private:
  int chunks_per_row() const { return matrix_.columns / chunk_columns_; }
  I32 own_row(int round) const;
  I32 own_column() const;

  Matrix matrix_;
  int chunk_columns_;
  std::vector<ir::Values> chunks_;  // This thread's, one for each round.
};

}  // namespace quark::lang
