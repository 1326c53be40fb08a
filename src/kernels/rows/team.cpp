#include "kernels/rows/team.h"

#include <algorithm>
#include <bit>

namespace quark::kernels {
namespace {

constexpr int kEntryNumbers = 4;

int power_of_two_for(size_t count) { return static_cast<int>(std::bit_ceil(count)); }

/// To what one access moves.
Elements padded(Elements numbers) {
  numbers.resize(power_of_two_for(numbers.size()), F32(0));
  return numbers;
}

}  // namespace

Reduction Reduction::sums(size_t count) {
  return {[](const Elements& own, int lanes) {
            return map(own, [&](F32 x) { return sum_over_lanes(x, lanes); });
          },
          std::vector<float>(count, 0)};
}

Team::Team(const RowLayout& layout)
    : lanes_(std::min(layout.threads, ir::kWarpSize)),
      warps_(layout.threads / lanes_),
      blocks_(layout.is_cluster ? layout.blocks : 1),
      from_warps_(shared_buffer(DType::kF32, 2 * warps_ * kEntryNumbers)),
      from_blocks_(shared_buffer(DType::kF32, 2 * blocks_ * kEntryNumbers)) {
  if (blocks_ == 1) return;
  delivered_.emplace(/*count=*/2, /*arrivals=*/1);
  publish_mbarriers();
}

Elements Team::reduce(const Elements& own, const Reduction& reduction) {
  Elements result = reduction.over_lanes(own, lanes_);
  if (warps_ > 1) result = over_block(result, reduction);
  if (blocks_ > 1) result = over_cluster(result, reduction);
  exchanges_ = exchanges_ + 1;
  return result;
}

Elements Team::over_block(const Elements& of_warp, const Reduction& reduction) const {
  store_floats(entry(from_warps_, warps_, thread_index() / ir::kWarpSize), padded(of_warp),
               lane_index() == 0);
  sync_block();
  return reduce_entries(from_warps_, warps_, reduction);
}

Elements Team::over_cluster(const Elements& of_block, const Reduction& reduction) const {
  const Elements sent = padded(of_block);
  const Mbarrier delivered = (*delivered_)[exchanges_ & 1];
  if_then(thread_index() == 0, [&] {
    delivered.arrive_expecting(blocks_ * static_cast<int>(sent.size()) * size_of(DType::kF32));
  });
  if_then(thread_index() < blocks_, [&] {
    ir::Values operands = {entry(from_blocks_, blocks_, cluster_rank()).address,
                           delivered.address(), thread_index().ir()};
    for (const F32 number : sent) operands.push_back(number.ir());
    emit(ir::OpCode::kStoreRemote, std::move(operands), {});
  });
  delivered.wait_for_cluster(exchanges_ >> 1);
  return reduce_entries(from_blocks_, blocks_, reduction);
}

Pointer Team::entry(const Pointer& inbox, int entries, I32 index) const {
  return inbox.advanced((exchanges_ & 1) * entries + index, kEntryNumbers);
}

Elements Team::reduce_entries(const Pointer& inbox, int entries, const Reduction& reduction) const {
  const int lanes = power_of_two_for(entries);
  const I32 index = thread_index() % lanes;
  const std::vector<F32> loaded = load_floats(
      entry(inbox, entries, index), power_of_two_for(reduction.of_nothing.size()), index < entries);
  Elements own;
  for (const float nothing : reduction.of_nothing) {
    own.push_back(select(index < entries, loaded[own.size()], nothing));
  }
  return reduction.over_lanes(own, lanes);
}

}  // namespace quark::kernels
