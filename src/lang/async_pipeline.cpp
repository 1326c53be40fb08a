#include "lang/async_pipeline.h"

#include "lang/kernel.h"
#include "lang/sync.h"

namespace quark::lang {

Gather gather_from(const Matrix& matrix) {
  return [matrix](I32 row, I32 column) {
    return Chunk{matrix.start_of(row) + column, (row < matrix.rows) & (column < matrix.columns)};
  };
}

void start_copy(const SharedTile& to, const Gather& from, I32 row, I32 column, Location where) {
  const int chunks_per_row = to.columns / kChunkSize;
  const int rows_per_round = geometry().threads / chunks_per_row;
  const I32 own_row = thread_index() / chunks_per_row;
  const I32 own_chunk = thread_index() % chunks_per_row;
  for (int first = 0; first < to.rows; first += rows_per_round) {
    if_then(own_row + first < to.rows, [&] {
      const Chunk chunk = from(row + own_row + first, column + own_chunk * kChunkSize);
      const Pointer place =
          to.row_range(first - first % 8, to.rows).chunk_at(own_row + first % 8, own_chunk);
      emit(ir::OpCode::kCopyAsync, {place.address, chunk.start.address, chunk.is_present.ir()}, {},
           {}, where);
    });
  }
}

void pipelined_loop(I32 steps, int stages, const Carried& carried, const StageBody& fill,
                    const StageBody& consume, Location where) {
  const auto fill_if_due = [&](I32 step) {
    if_then(step < steps, [&] { fill(step, step % stages); }, where);
    // Even an empty group, so that counting groups is counting steps.
    emit(ir::OpCode::kCopyCommit, {}, {}, {}, where);
  };
  for (int step = 0; step < stages - 1; ++step) fill_if_due(step);
  const auto body = [&](I32 step) {
    emit(ir::OpCode::kCopyWait, {}, {}, {stages - 2}, where);
    // Shows this step's copies to all, and frees the stage that the last step read.
    sync_block(where);
    fill_if_due(step + (stages - 1));
    consume(step, step % stages);
  };
  for_range(0, steps, carried, body, where);
}

}  // namespace quark::lang
