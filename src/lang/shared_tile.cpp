#include "lang/shared_tile.h"

namespace quark::lang {

SharedTile SharedTile::allocate(DType half, int rows, int columns, int stages, Location where) {
  constexpr int kSwizzlePeriodBytes = 1024;
  return {shared_buffer(half, int64_t{stages} * rows * columns, kSwizzlePeriodBytes, where), rows,
          columns};
}

SharedTile SharedTile::row_range(I32 first, int count) const {
  return {base.advanced(first, columns), count, columns};
}

Pointer SharedTile::chunk_at(I32 row, I32 chunk) const {
  // Two rows of 32 columns fit in the banks side by side.
  const I32 permutation = columns == 32 ? row / 2 % 4 : row % 8;
  return base + (row * columns + (chunk ^ permutation) * kChunkSize);
}

}  // namespace quark::lang
