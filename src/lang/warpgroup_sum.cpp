#include "lang/warpgroup_sum.h"

#include "lang/kernel.h"
#include "lang/sync.h"
#include "quark/lang/control.h"

namespace quark::lang {

constexpr int kValuesPerAccess = 4;
constexpr int kBarrier = 15;

WarpgroupSum::WarpgroupSum(int groups, int group_threads, int count)
    : groups_(groups),
      group_threads_(group_threads),
      count_(count),
      inbox_(
          shared_buffer(DType::kU8, shared_bytes(groups, group_threads, count)).as(DType::kF32)) {}

int WarpgroupSum::shared_bytes(int groups, int group_threads, int count) {
  return (groups - 1) * group_threads * count * size_of(DType::kF32);
}

Pointer WarpgroupSum::slot(I32 group, int first_value) const {
  return inbox_ + (((group - 1) * count_ + first_value) * group_threads_ +
                   thread_index() % group_threads_ * kValuesPerAccess);
}

void WarpgroupSum::reduce(const std::vector<F32>& values,
                          const std::function<void(const std::vector<F32>&)>& finish) const {
  if (groups_ == 1) {
    finish(values);
    return;
  }
  const I32 own_group = warp_index() / (group_threads_ / ir::kWarpSize);
  const auto send = [&] {
    for (int first = 0; first < count_; first += kValuesPerAccess) {
      const auto run = values.begin() + first;
      store_floats(slot(own_group, first), {run, run + kValuesPerAccess});
    }
    barrier_arrive(kBarrier, groups_ * group_threads_);
  };
  const auto receive = [&] {
    barrier_wait(kBarrier, groups_ * group_threads_);
    std::vector<F32> totals = values;
    for (int group = 1; group < groups_; ++group) {
      for (int first = 0; first < count_; first += kValuesPerAccess) {
        const std::vector<F32> run = load_floats(slot(group, first), kValuesPerAccess);
        for (int i = 0; i < kValuesPerAccess; ++i) totals[first + i] = totals[first + i] + run[i];
      }
    }
    finish(totals);
  };
  if_else(own_group > 0, send, receive);
}

}  // namespace quark::lang
