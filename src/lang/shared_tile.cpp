#include "quark/lang/shared_tile.h"

#include <algorithm>

#include "lang/kernel.h"
#include "lang/sync.h"

namespace quark::lang {

SharedTile SharedTile::allocate(DType dtype, int rows, int columns, int stages, int spare_rows,
                                Location where) {
  constexpr int kSwizzlePeriodBytes = 1024;
  return {shared_buffer(dtype, int64_t{stages} * (rows + spare_rows) * columns, kSwizzlePeriodBytes,
                        where),
          rows, columns, spare_rows};
}

SharedTile SharedTile::stage(I32 index) const {
  return {base.advanced(index, int64_t{rows + spare_rows} * columns), rows, columns};
}

SharedTile SharedTile::row_range(I32 first, int count) const {
  return {base.advanced(first, columns), count, columns};
}

I32 SharedTile::offset_of(I32 row, I32 chunk) const {
  // The banks span 8 chunks, so shorter rows lie side by side in them.
  const int side_by_side = std::max(1, 8 * chunk_columns() / columns);
  return row * columns + (chunk ^ (row % 8 / side_by_side)) * chunk_columns();
}

void SharedTile::fill_spare_rows_with_ones(int stages) const {
  const int run = chunk_columns();
  const int runs_per_stage = spare_rows * columns / run;
  for (int first = 0; first < stages * runs_per_stage; first += geometry().threads) {
    const I32 index = thread_index() + first;
    store_floats(
        stage(index / runs_per_stage).base + (index % runs_per_stage * run + rows * columns),
        std::vector<F32>(run, 1), index < stages * runs_per_stage);
  }
  emit(ir::OpCode::kProxyFence, {}, {});
  sync_block();
}

}  // namespace quark::lang
