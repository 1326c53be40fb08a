#include "kernels/rows/kernel.h"

#include <algorithm>

#include "quark/lang/mma.h"

namespace quark::kernels {
namespace {

void start_kernel(const RowLayout& layout, const Extent& blocks) {
  set_geometry(blocks, {.threads = layout.block_threads(),
                        .cluster = layout.is_cluster ? layout.blocks : 1,
                        .min_resident = layout.resident});
  let_next_kernel_start();
  wait_for_previous_kernel();
}

I32 only_segment(const RowLayout& layout, const Extent& rows) {
  start_kernel(layout, layout.grid(rows));
  return block_index();
}

}  // namespace

void for_each_segment(const RowLayout& layout, const ir::Extents& rows,
                      const std::function<void(int, I32)>& body) {
  ir::Extents firsts = {0};
  for (const Extent& count : rows) firsts.push_back(firsts.back() + layout.grid(count));
  start_kernel(layout, firsts.back());
  for (int segment = 0; segment < std::ssize(rows); ++segment) {
    const I32 block = block_index() - firsts[segment];
    const Extent last = layout.grid(rows[segment]) - 1;
    // Clamping tells the passes its range.
    if_then((block >= 0) & (block <= last), [&] { body(segment, min(max(block, 0), last)); });
  }
}

RowKernel::RowKernel(const RowLayout& layout, const std::vector<Argument>& inputs)
    : RowKernel(layout, inputs, only_segment(layout, inputs.front().size(0))) {}

RowKernel::RowKernel(const RowLayout& layout, const std::vector<Argument>& inputs, I32 block)
    : layout_(layout),
      rows_(inputs.front().size(0)),
      columns_(inputs.front().extent(1)),
      team_(block / layout.blocks * layout.teams_per_block() + thread_index() / layout.threads),
      first_column_((block % layout.blocks * (layout.runs * layout.threads) +
                     thread_index() % layout.threads) *
                    layout.run) {
  for (const Argument& input : inputs) keep(input);
  start_fetching();
  members_.emplace(layout);  // The first rows travel while the cluster gathers.
}

void RowKernel::keep(const Argument& input) {
  if (!input || layout_.stages == 0 || !is_whole_chunks(input.dtype, layout_.run)) return;
  const bool is_common = input.size(0) != rows_;
  if (is_common && (input.size(0) != 1 || layout_.turns == 1)) return;
  const int64_t numbers = int64_t{layout_.block_threads()} * layout_.runs * layout_.run;
  kept_[input.name] = {
      input, shared_buffer(input.dtype, numbers * (is_common ? 1 : layout_.stages)), is_common};
}

Pointer RowKernel::chunk_of(const Kept& kept, I32 stage, I32 run, int chunk) const {
  const I32 slot = kept.is_common ? run : stage * layout_.runs + run;
  const I32 layer = slot * chunks_in(kept.tensor.dtype, layout_.run) + chunk;
  return kept.room.advanced(layer * layout_.block_threads() + thread_index(),
                            kChunkBytes / size_of(kept.tensor.dtype));
}

void RowKernel::fetch(const Kept& kept, I32 turn, I32 stage, I32 run) const {
  const Pointer from = start_of(kept.tensor, row_in(turn)) + column_of(run);
  const Bool is_inside = has_row_in(turn) & (column_of(run) < columns_);
  for (int chunk = 0; chunk < chunks_in(from.dtype, layout_.run); ++chunk) {
    const Pointer source = from + chunk * kChunkBytes / size_of(from.dtype);
    emit(ir::OpCode::kCopyAsync,
         {chunk_of(kept, stage, run, chunk).address, source.address, is_inside.ir()}, {},
         {layout_.retains_input ? 1 : 0});
  }
}

void RowKernel::start_fetching() {
  for (int stage = 0; stage < layout_.stages; ++stage) {
    for (const auto& [name, kept] : kept_) {
      if (kept.is_common && stage > 0) continue;
      for (int run = 0; run < layout_.runs; ++run) fetch(kept, stage, stage, run);
    }
    commit_copies();
  }
}

void RowKernel::for_each_row(const std::function<void(I32)>& body) {
  const auto take_turn = [&](I32 turn) {
    turn_ = turn;
    stage_ = turn % std::max(layout_.stages, 1);
    if (layout_.stages > 0) wait_for_copies(layout_.stages - 1);
    body(row_in(turn));
  };
  if (layout_.turns == 1) {
    take_turn(0);
  } else {
    const Carried carried = [&] {
      Slots slots;
      members_->add_slots(slots);
      for (auto& [name, sums] : column_sums_) sums.held.add_slots(slots);
      return slots;
    };
    for_range(0, layout_.turns, carried, take_turn);
  }
  if (layout_.stages > 0) wait_for_copies(0);
  store_column_sums();
}

F32 RowKernel::load_for_row(const Argument& vector) const {
  return load_float(vector.input().advanced(row_in(turn_), vector.stride(0)), has_row_in(turn_));
}

I32 RowKernel::load_int_for_row(const Argument& vector) const {
  const Pointer place = vector.input().advanced(row_in(turn_), vector.stride(0));
  return I32(load_values(place, I32::kType, 1, has_row_in(turn_))[0]);
}

void RowKernel::store_for_row(const Argument& vector, F32 value) const {
  store_floats(vector.output().advanced(row_in(turn_), vector.stride(0)), {value}, is_leader());
}

void RowKernel::sweep(const Carried& carried, const Sweep& body) {
  const int batch = layout_.batch();
  const int looped = layout_.is_unrolled ? 0 : layout_.runs / batch;
  if (looped > 0) {
    for_range(0, looped, carried, [&](I32 index) { body({*this, index * batch, batch}); });
  }
  for (int first = looped * batch; first < layout_.runs; first += batch) {
    first_element_ = first * layout_.run;
    body({*this, first, std::min(batch, layout_.runs - first)});
  }
}

void RowKernel::last_sweep(const Sweep& body) {
  ++last_sweeps_;
  const bool refills = layout_.stages > 0 && layout_.turns > 1;
  sweep(carry(), [&](const RowPart& part) {
    body(part);
    for (const auto& [name, kept] : kept_) {
      for (int run = 0; refills && !kept.is_common && run < part.runs_; ++run) {
        fetch(kept, turn_ + layout_.stages, stage_, part.first_run_ + run);
      }
    }
  });
  if (refills) commit_copies();
}

Elements RowKernel::reduce(const Elements& own, const Reduction& reduction) {
  return members_->reduce(own, reduction);
}

F32 RowKernel::sum(const std::function<Elements(const RowPart&)>& terms) {
  return sums(1, [&](const RowPart& part) { return std::vector<Elements>(1, terms(part)); })[0];
}

Elements RowKernel::sums(size_t count,
                         const std::function<std::vector<Elements>(const RowPart&)>& terms) {
  Elements own(count, F32(0));
  sweep(carry(own), [&](const RowPart& part) {
    const std::vector<Elements> found = terms(part);
    for (size_t i = 0; i < count; ++i) own[i] = own[i] + sum_of(found.at(i));
  });
  return reduce(own, Reduction::sums(count));
}

void RowKernel::sum_columns_into(const Argument& sums) {
  const size_t held = layout_.holds_column_sums ? layout_.runs * layout_.run : 0;
  column_sums_[sums.name] = {sums, Elements(held, F32(0))};
}

void RowKernel::add_to_columns(const Argument& sums, const RowPart& part, const Elements& terms) {
  if (layout_.holds_column_sums) {
    F32* held = &column_sums_.at(sums.name).held.at(first_element_);
    for (size_t i = 0; i < terms.size(); ++i) held[i] = held[i] + terms[i];
    return;
  }
  const auto place = [&](I32 column) {
    return sums.output().advanced(team_, sums.stride(0)) + column;
  };
  part.store(place, part.load(place, turn_ > 0) + terms);
}

void RowKernel::store_column_sums() {
  turn_ = 0;  // A team's first row has its own number.
  for (const auto& [name, sums] : column_sums_) {
    if (!sums.held.empty()) RowPart(*this, 0, layout_.runs).store(sums.tensor, sums.held);
  }
}

Bool RowKernel::has_row_in(I32 turn) const {
  return (team_ < layout_.teams(rows_)) & (row_in(turn) < rows_);
}

I32 RowKernel::column_of(I32 run) const {
  return first_column_ + run * (layout_.threads * layout_.run);
}

Pointer RowKernel::start_of(const Argument& input, I32 row) const {
  if (input.size(0) == 1) return input.input();
  return input.input().advanced(row / (rows_ / input.size(0)), input.stride(0));
}

}  // namespace quark::kernels
