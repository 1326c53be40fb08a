#pragma once

#include "quark/lang/pointer.h"

namespace quark::lang {

inline constexpr int kChunkBytes = 16;

/// Rows of 16 to 1024 bytes in shared memory. The 16-byte chunks of a row are permuted by its
/// number, so that a column of chunks touches every bank. For 128 bytes this is the swizzle that
/// TMA loads write and `wgmma` reads.
struct SharedTile {
  Pointer base;
  int rows = 0;
  int columns = 0;
  int spare_rows = 0;  // After each stage's own.

  /// Room for `stages` tiles, of which this is the first.
  static SharedTile allocate(DType dtype, int rows, int columns, int stages, int spare_rows = 0,
                             Location where = Location::current());

  int bytes() const { return rows * columns * size_of(base.dtype); }
  SharedTile stage(I32 index) const;
  /// `first` is a multiple of 8, the permutation's period.
  SharedTile row_range(I32 first, int count) const;
  /// For `wgmma`, which finds the permutation from the address.
  SharedTile from_column(int first) const { return {base + first, rows, columns}; }
  int chunk_columns() const { return kChunkBytes / size_of(base.dtype); }
  I32 offset_of(I32 row, I32 chunk) const;
  Pointer chunk_at(I32 row, I32 chunk) const { return base + offset_of(row, chunk); }
  Pointer at(I32 row, I32 column) const {
    return chunk_at(row, column / chunk_columns()) + column % chunk_columns();
  }

  /// Sets every stage's spare rows to ones, for `wgmma` to read. All of the block must call it.
  void fill_spare_rows_with_ones(int stages) const;
};

}  // namespace quark::lang
