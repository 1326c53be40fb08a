#include "lang/async_pipeline.h"

#include <utility>

#include "lang/kernel.h"
#include "lang/sync.h"
#include "quark/lang/mma.h"

namespace quark::lang {
namespace {

/// Shows all but the latest `pending` steps' copies to the whole block.
void show_copies(int pending, Location where) {
  wait_for_copies(pending, where);
  sync_block(where);
}

}  // namespace

Copies::Copies(int threads) : threads_(threads > 0 ? threads : geometry().threads) {}

void Copies::add(const SharedTile& to, const Gather& from, I32 row, I32 column, Location where) {
  const bool is_narrow = to.columns == to.chunk_columns();
  const int piece = is_narrow ? to.columns / 4 : to.chunk_columns();
  const int pieces_per_row = to.columns / piece;
  const int rows_per_round = threads_ / pieces_per_row;
  const int others = geometry().threads - threads_;
  const I32 thread = max(thread_index() - others, 0);  // Tells the passes its range.
  const I32 own_row = thread / pieces_per_row;
  const I32 own_piece = thread % pieces_per_row;
  for (int first = 0; first < to.rows; first += rows_per_round) {
    copies_.emplace_back([=] {
      if_then(own_row + first < to.rows, [&] {
        const Chunk chunk = from(row + own_row + first, column + own_piece * piece);
        const SharedTile rows = to.row_range(first - first % 8, to.rows);
        const Pointer place = is_narrow ? rows.at(own_row + first % 8, own_piece * piece)
                                        : rows.chunk_at(own_row + first % 8, own_piece);
        emit(ir::OpCode::kCopyAsync, {place.address, chunk.start.address, chunk.is_present.ir()},
             {}, {/*retained=*/0, is_narrow ? 1 : 0}, where);
      });
    });
  }
}

void Copies::start(int share, int shares) const {
  const int count = static_cast<int>(copies_.size());
  for (int i = count * share / shares; i < count * (share + 1) / shares; ++i) copies_[i]();
}

void AsyncPipeline::add_slots(Slots& slots) {
  stage_.add_slots(slots);
  spare_.add_slots(slots);
}

void AsyncPipeline::start(const std::function<void(int)>& fill, Location where) const {
  for (int step = 0; step < ahead(); ++step) {
    fill(step);
    commit_copies(where);
  }
}

void AsyncPipeline::wait(Location where) const { show_copies(ahead() - 1, where); }

void AsyncPipeline::advance(Location where) {
  commit_copies(where);
  spare_ = std::exchange(stage_, select(stage_ == stages_ - 1, 0, stage_ + 1));
}

void AsyncPipeline::drain(Location where) { show_copies(0, where); }

}  // namespace quark::lang
