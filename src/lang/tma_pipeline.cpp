#include "lang/tma_pipeline.h"

#include <algorithm>

#include "lang/kernel.h"

namespace quark::lang {

static int producer_registers(const Roles& roles) { return roles.has_copiers ? 56 : 32; }

int Roles::threads() const {
  return consumer_threads() +
         (donate_registers || has_copiers ? ir::kWarpgroupSize : producers * ir::kWarpSize);
}

int Roles::consumer_registers() const {
  constexpr int kRegisterFile = 65536;
  constexpr int kGranule = 8;
  constexpr int kMost = 248;
  // Each of the four schedulers has a quarter of the file, so warps count in fours.
  const int resident_threads = round_up(threads(), ir::kWarpgroupSize);
  int registers = std::min(kMost, kRegisterFile / resident_threads / kGranule * kGranule);
  if (donate_registers) registers += (registers - producer_registers(*this)) / consumer_warpgroups;
  return std::min(kMost, registers / kGranule * kGranule);
}

void Roles::run(const std::vector<Body>& produce, const std::function<void(I32)>& consume,
                const Body& copy) const {
  const int registers = consumer_registers();
  const int consumer_warps = consumer_threads() / ir::kWarpSize;
  const I32 warp = warp_index();
  const auto consumer = [&] {
    if (donate_registers) emit(ir::OpCode::kSetRegisters, {}, {}, {registers, 1});
    consume(warp % consumer_warps);  // The remainder tells the passes its range.
  };
  const auto producer = [&] {
    if (donate_registers) emit(ir::OpCode::kSetRegisters, {}, {}, {producer_registers(*this), 0});
    for (int i = 0; i < producers; ++i)
      if_then(thread_index() == consumer_threads() + i * ir::kWarpSize, produce.at(i));
    if (has_copiers) if_then(warp >= consumer_warps + producers, copy);
  };
  if_else(warp < consumer_warps, consumer, producer);
}

TmaPipeline::TmaPipeline(int stages, int filling_threads, int reading_warpgroups,
                         const BlockGroup& peers)
    : stages_(stages),
      peers_(peers),
      full_(stages, filling_threads),
      free_(stages, peers.size * reading_warpgroups * ir::kWarpgroupSize / ir::kWarpSize) {}

int TmaPipeline::stages_that_fit(int stage_bytes, int other_bytes, const ir::Target& target) {
  constexpr int kMbarrierBytes = 512;
  constexpr int kMost = 16;
  return std::min(kMost, (target.max_shared_bytes - kMbarrierBytes - other_bytes) / stage_bytes);
}

TmaPipeline::State TmaPipeline::after(const State& state, int stride) const {
  const Bool wraps = state.stage >= stages_ - stride;
  return {state.step + stride, state.stage + select(wraps, I32(stride - stages_), stride),
          state.phase + select(wraps, I32(1), 0)};
}

void TmaPipeline::acquire(const State& state, int bytes, Location where) const {
  if_then(state.phase > 0, [&] { free_[state.stage].wait(state.phase - 1, where); });
  full_[state.stage].arrive_expecting(bytes, where);
}

void TmaPipeline::copy(const State& state, int lag, const Body& start, Location where) const {
  if_then(state.phase > 0, [&] { free_[state.stage].wait(state.phase - 1, where); });
  start();
  emit(ir::OpCode::kCopyCommit, {}, {}, {}, where);
  emit(ir::OpCode::kCopyWait, {}, {}, {lag}, where);
  emit(ir::OpCode::kProxyFence, {}, {}, {}, where);
  full_[state.stage + select(state.stage < lag, I32(stages_ - lag), -lag)].arrive(state.step >= lag,
                                                                                  where);
}

void TmaPipeline::publish_last_copies(I32 steps, int lag, Location where) const {
  emit(ir::OpCode::kCopyWait, {}, {}, {0}, where);
  emit(ir::OpCode::kProxyFence, {}, {}, {}, where);
  for (int back = lag; back > 0; --back)
    full_[max(steps - back, 0) % stages_].arrive(steps >= back, where);
}

void TmaPipeline::start_copy(const State& state, const SharedTile& to, const MappedTensor& from,
                             std::vector<I32> corner, const BlockGroup& multicast,
                             Location where) const {
  const int rows = to.rows / multicast.size;
  const I32 first_row = multicast.index() * rows;
  corner.at(1) = corner[1] + first_row;
  ir::Values operands = {to.row_range(first_row, rows).base.address, full_[state.stage].address(),
                         from.map, multicast.rank_mask().ir()};
  for (const I32 coordinate : corner) operands.push_back(coordinate.ir());
  emit(ir::OpCode::kTmaLoad, std::move(operands), {},
       {multicast.size > 1 ? 1 : 0, from.is_streamed ? 1 : 0}, where);
}

void TmaPipeline::wait(const State& state, Location where) const {
  full_[state.stage].wait(state.phase, where);
}

void TmaPipeline::release(const State& state, I32 steps, Bool guard, Location where) const {
  // Only a stage that will be filled again is released: no arrival may reach a block that is gone.
  const Bool arrives = guard & (state.step < steps - stages_) & (lane_index() < peers_.size);
  const Mbarrier barrier = free_[state.stage];
  if (peers_.size == 1) {
    barrier.arrive(arrives, where);
  } else {
    barrier.arrive_in_block(peers_.rank_of(lane_index() % peers_.size), arrives, where);
  }
}

void prefetch_share(const Argument& contiguous, Location where) {
  constexpr int kPieceBytes = 8192;
  if (!contiguous) return;
  const auto [most_across, down, deep] = geometry().blocks;
  const Extent across = builder().kernel().dynamic_blocks.value_or(most_across);
  const int64_t pieces = element_count(contiguous.shape) * size_of(contiguous.dtype) / kPieceBytes;
  const I32 block = (block_index(2) * down + block_index(1)) * across + block_index(0);
  const Extent blocks = across * down * deep;
  const Pointer start = contiguous.input().as(DType::kU8);
  for_range(0, (pieces + blocks - 1 - block) / blocks, [&](I32 turn) {
    emit(ir::OpCode::kPrefetch, {start.advanced(turn * blocks + block, kPieceBytes).address}, {},
         {kPieceBytes}, where);
  });
}

void prefetch(const MappedTensor& tensor, Location where) {
  emit(ir::OpCode::kPrefetchTensorMap, {tensor.map}, {}, {}, where);
}

}  // namespace quark::lang
