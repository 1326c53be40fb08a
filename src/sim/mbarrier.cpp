// A barrier's ops name a phase only by its parity, or not at all. So that every schedule gives them
// the same phase, each must be ordered after the end of the phase before.
#include "sim/mbarrier.h"

#include <algorithm>

#include "sim/access.h"
#include "sim/handlers.h"

namespace quark::sim {
namespace {

using ir::OpCode;

constexpr int kMbarrierBytes = 8;

int barrier_address(const Warp& warp, int lane, Pointer pointer) {
  return shared_address(warp, lane, pointer, kMbarrierBytes, kMbarrierBytes);
}

Mbarrier& find_barrier(const Warp& warp, int lane, Block& block, Pointer pointer) {
  const int address = barrier_address(warp, lane, pointer);
  const auto barrier = std::ranges::find(block.mbarriers, address, &Mbarrier::address);
  if (barrier == block.mbarriers.end() ||
      !(warp.clock.knows(barrier->initialised) || warp.clock.knows(barrier->fenced))) {
    warp.fail(lane, "the mbarrier at address {} of {} may not be initialised yet", address,
              block.name());
  }
  return *barrier;
}

Mbarrier& own_barrier(const Warp& warp, int lane) {
  return find_barrier(warp, lane, warp.block, warp.pointers[warp.current->operands[0]][lane]);
}

void require_fenced(const Warp& warp, int lane, const Mbarrier& barrier) {
  if (!warp.clock.knows(barrier.fenced)) {
    warp.fail(lane, "no init fence is known to follow the init of the mbarrier at address {}",
              barrier.address);
  }
}

Event end_of_phase(const Mbarrier& barrier) {
  return {barrier.completed.agent, barrier.completed.time + 1};
}

/// Whether the warp has seen the previous phase end, or all that ended it. The lanes of one op are
/// not ordered among themselves.
bool follows_previous_phase(const Warp& warp, const Mbarrier& barrier) {
  return warp.clock.knows(barrier.completed) ||
         (warp.clock.knows(barrier.ended_by) && !barrier.ended_by.knows(warp.now));
}

/// Applies an arrival or a copy's bytes to the current phase. The warp must tick after its op.
void contribute(Warp& warp, int lane, Mbarrier& barrier, int arrivals, int64_t bytes) {
  if (!follows_previous_phase(warp, barrier)) {
    warp.fail(lane,
              "phase {} of the mbarrier at address {} completes without this op, but may count it: "
              "a wait is missing, or the phase expects too few arrivals or bytes",
              barrier.completed.time - 1, barrier.address);
  }
  if (arrivals > barrier.arrivals_left) {
    warp.fail(lane, "the mbarrier at address {} already has all {} arrivals of its phase",
              barrier.address, barrier.arrivals);
  }
  barrier.gathered.learn(warp.clock);
  barrier.contributions.learn(arrivals > 0 ? warp.now : end_of_phase(barrier));
  barrier.arrivals_left -= arrivals;
  barrier.bytes_left += bytes;
  if (barrier.arrivals_left == 0 && barrier.bytes_left == 0) {
    barrier.arrivals_left = barrier.arrivals;
    ++barrier.completed.time;
    barrier.gathered.learn(barrier.completed);
    barrier.released = barrier.gathered;
    barrier.ended_by = barrier.contributions;
    barrier.contributions.forget();
  }
}

void init(Warp& warp, const Instruction& instruction) {
  const auto arrivals = static_cast<int>(instruction.op->attributes[0]);
  for (const int lane : Each(warp.active)) {
    const int address = barrier_address(warp, lane, warp.pointers[instruction.operands[0]][lane]);
    // A write that never ends makes any plain access to these bytes a conflict.
    SharedAccess(warp, warp.block, History::Kind::kWrite, kNever).at(lane, address, kMbarrierBytes);
    warp.block.mbarriers.push_back({.address = address,
                                    .arrivals = arrivals,
                                    .arrivals_left = arrivals,
                                    .completed = {warp.cluster.new_agent(), 0},
                                    .initialised = warp.now});
  }
}

void init_fence(Warp& warp, const Instruction& /*instruction*/) {
  for (Mbarrier& barrier : warp.block.mbarriers) {
    const bool own = barrier.initialised.agent == warp.now.agent;
    if (own && barrier.fenced == kNever) barrier.fenced = warp.progress;
  }
}

void arrive(Warp& warp, const Instruction& instruction) {
  for (const int lane : Each(warp.active & lanes_where(warp.words[instruction.operands[1]]))) {
    contribute(warp, lane, own_barrier(warp, lane), 1, 0);
  }
  warp.tick();
}

void arrive_remote(Warp& warp, const Instruction& instruction) {
  for (const int lane : Each(warp.active & lanes_where(warp.words[instruction.operands[1]]))) {
    Block& block = warp.cluster.reach(warp, lane, warp.words[instruction.operands[2]][lane]);
    Mbarrier& barrier =
        find_barrier(warp, lane, block, warp.pointers[instruction.operands[0]][lane]);
    if (&block != &warp.block) require_fenced(warp, lane, barrier);
    block.stay_for({warp.progress, instruction.op, &warp});
    contribute(warp, lane, barrier, 1, 0);
  }
  warp.tick();
}

void expect(Warp& warp, const Instruction& instruction) {
  for (const int lane : Each(warp.active)) {
    contribute(warp, lane, own_barrier(warp, lane), 1, instruction.op->attributes[0]);
  }
  warp.tick();
}

/// One lane for each run of active lanes that wait for the same thing.
Mask distinct_waiters(const Warp& warp) {
  const Pointers& barriers = warp.pointers[warp.current->operands[0]];
  const Words& parities = warp.words[warp.current->operands[1]];
  int last = first_lane(warp.active);
  Mask distinct = kLaneBit[last];
  for (const int lane : Each(warp.active)) {
    if (barriers[lane] == barriers[last] && parities[lane] == parities[last]) continue;
    distinct |= kLaneBit[lane];
    last = lane;
  }
  return distinct;
}

bool must_wait(const Warp& warp, int lane, const Mbarrier& barrier) {
  const uint32_t parity = warp.words[warp.current->operands[1]][lane];
  if (parity > 1) warp.fail(lane, "the parity must be 0 or 1, but is {}", parity);
  return barrier.completed.time % 2 == parity;
}

void wait(Warp& warp, const Instruction& /*instruction*/) {
  for (const int lane : Each(distinct_waiters(warp))) {
    const Mbarrier& barrier = own_barrier(warp, lane);
    if (must_wait(warp, lane, barrier)) {
      warp.stall();
      return;
    }
    const auto [agent, phases] = barrier.completed;
    if (phases >= 2 && !warp.clock.knows(Event{agent, phases - 1})) {
      warp.fail(lane,
                "the wait for phase {} of the mbarrier at address {} could pass early, since "
                "nothing orders it after phase {}",
                phases - 1, barrier.address, phases - 2);
    }
    warp.clock.learn(barrier.released);
  }
}

}  // namespace

Event count_copied_bytes(Warp& warp, int lane, Block& block, Pointer barrier, int bytes) {
  Mbarrier& found = find_barrier(warp, lane, block, barrier);
  require_fenced(warp, lane, found);
  const Event landed = end_of_phase(found);
  contribute(warp, lane, found, 0, -bytes);
  warp.tick();
  return landed;
}

std::string explain_mbarrier_wait(const Warp& warp) {
  for (const int lane : Each(warp.active)) {
    const Mbarrier& barrier = own_barrier(warp, lane);
    if (!must_wait(warp, lane, barrier)) continue;
    return fmt::format(
        "phase {} of the mbarrier at address {}, which lacks {} arrivals and {} bytes",
        barrier.completed.time, barrier.address, barrier.arrivals_left, barrier.bytes_left);
  }
  return {};
}

Handler mbarrier_handler(const ir::Op& op) {
  switch (op.code) {
    case OpCode::kMbarrierInit: return init;
    case OpCode::kMbarrierInitFence: return init_fence;
    case OpCode::kMbarrierArrive: return arrive;
    case OpCode::kMbarrierArriveRemote: return arrive_remote;
    case OpCode::kMbarrierExpect: return expect;
    case OpCode::kMbarrierWait: return wait;
    default: return nullptr;
  }
}

}  // namespace quark::sim
