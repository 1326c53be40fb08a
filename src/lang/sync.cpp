#include "lang/sync.h"

#include <bit>
#include "quark/lang/control.h"

#include "core/check.h"
#include "lang/kernel.h"

namespace quark::lang {

using ir::OpCode;

constexpr int64_t kMbarrierBytes = 8;

static F32 over_lanes(F32 x, int lanes, F32 (*combine)(F32, F32), Location where) {
  expect(lanes <= ir::kWarpSize && std::has_single_bit(static_cast<unsigned>(lanes)), where,
         "cannot reduce over {} lanes", lanes);
  for (int mask = 1; mask < lanes; mask *= 2) x = combine(x, shuffle_xor(x, mask, where));
  return x;
}

F32 sum_over_lanes(F32 x, int lanes, Location where) {
  return over_lanes(x, lanes, [](F32 a, F32 b) { return a + b; }, where);
}

F32 max_over_lanes(F32 x, int lanes, Location where) {
  return over_lanes(x, lanes, [](F32 a, F32 b) { return max(a, b); }, where);
}

void sync_block(Location where) { barrier_wait(0, geometry().threads, where); }

void barrier_wait(int id, int threads, Location where) {
  emit(OpCode::kBarrier, {}, {}, {id, threads}, where);
}

void barrier_arrive(int id, int threads, Location where) {
  emit(OpCode::kBarrierArrive, {}, {}, {id, threads}, where);
}

void wait_for_previous_kernel(Location where) {
  if (target().has(ir::Capability::kClusters)) emit(OpCode::kGridWait, {}, {}, {}, where);
}

void let_next_kernel_start(Location where) {
  if (target().has(ir::Capability::kClusters)) emit(OpCode::kLaunchDependents, {}, {}, {}, where);
}

void signal(const Pointer& counter, Bool guard, Location where) {
  emit(OpCode::kSignal, {counter.address, guard.ir()}, {}, {}, where);
}

void await(const Pointer& counter, I32 count, Location where) {
  emit(OpCode::kAwait, {counter.address, count.ir()}, {}, {}, where);
}

void Mbarrier::arrive(Bool guard, Location where) const {
  emit(OpCode::kMbarrierArrive, {address_, guard.ir()}, {}, {}, where);
}

void Mbarrier::arrive_in_block(I32 rank, Bool guard, Location where) const {
  emit(OpCode::kMbarrierArriveRemote, {address_, guard.ir(), rank.ir()}, {}, {}, where);
}

void Mbarrier::arrive_expecting(int bytes, Location where) const {
  emit(OpCode::kMbarrierExpect, {address_}, {}, {bytes}, where);
}

void Mbarrier::wait_for_cluster(I32 phase, Location where) const {
  emit(OpCode::kMbarrierWait, {address_, (phase & 1).ir()}, {}, {/*across_cluster=*/1}, where);
}

void Mbarrier::wait(I32 phase, Location where) const {
  emit(OpCode::kMbarrierWait, {address_, (phase & 1).ir()}, {}, {}, where);
}

Mbarriers::Mbarriers(int count, int arrivals, Location where)
    : storage_(shared_buffer(DType::kU8, count * kMbarrierBytes, kMbarrierBytes, where)) {
  if_then(thread_index() == 0, [&] {
    for (int i = 0; i < count; ++i) {
      emit(OpCode::kMbarrierInit, {(*this)[i].address()}, {}, {arrivals}, where);
    }
  });
}

Mbarrier Mbarriers::operator[](I32 index) const {
  return Mbarrier(storage_.advanced(index, kMbarrierBytes).address);
}

void publish_mbarriers(Location where) {
  emit(OpCode::kMbarrierInitFence, {}, {}, {}, where);
  if (geometry().cluster == 1) {
    sync_block(where);
    return;
  }
  emit(OpCode::kClusterArrive, {}, {}, {/*relaxed=*/1}, where);
  emit(OpCode::kClusterWait, {}, {}, {}, where);
}

}  // namespace quark::lang
