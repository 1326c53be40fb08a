#pragma once

#include "lang/memory.h"

namespace quark::lang {

/// Rows of f16 or bf16 in shared memory. The 16-byte chunks of a row are permuted by its number, so
/// that a column of chunks touches every bank. For 64 columns this is the 128-byte swizzle that
/// tensor copies write and `wgmma` reads.
struct SharedTile {
  Pointer base;
  int rows = 0;
  int columns = 0;  // 32, 64 or 128.

  /// Room for `stages` tiles, of which this is the first.
  static SharedTile allocate(DType half, int rows, int columns, int stages,
                             Location where = Location::current());

  int bytes() const { return rows * columns * size_of(base.dtype); }
  SharedTile stage(I32 index) const { return row_range(index * rows, rows); }
  /// `first` is a multiple of 8, the permutation's period.
  SharedTile row_range(I32 first, int count) const;
  /// The chunk that holds columns 8 `chunk` to 8 `chunk` + 7.
  Pointer chunk_at(I32 row, I32 chunk) const;
};

/// The elements of f16 or bf16 in 16 bytes.
inline constexpr int kChunkSize = 8;

}  // namespace quark::lang
