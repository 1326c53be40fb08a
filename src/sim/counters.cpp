// Counters in global memory, with which blocks release their writes and acquire those of others.
#include <cstring>
#include <set>

#include "sim/access.h"
#include "sim/handlers.h"

namespace quark::sim {
namespace {

constexpr int kBytes = sizeof(int32_t);

std::byte* counter_of(const Warp& warp, int lane) {
  return global_bytes(warp, lane, warp.pointers[warp.current->operands[0]][lane], kBytes, kBytes);
}

int32_t value_at(const std::byte* address) {
  int32_t value = 0;
  std::memcpy(&value, address, kBytes);
  return value;
}

int32_t needed_by(const Warp& warp, int lane) {
  return static_cast<int32_t>(warp.words[warp.current->operands[1]][lane]);
}

/// A store since its last signal has begun it anew.
Counter& history_of(const Warp& warp, const std::byte* address) {
  Counter& counter = warp.cluster.overlap.counter_at(address);
  if (!counter.signals.empty() && counter.signals.back().value != value_at(address)) counter = {};
  return counter;
}

GlobalAccess log_use(Warp& warp, int lane, Use use) {
  GlobalAccesses accesses(warp, use, warp.now);
  accesses.at(lane, warp.pointers[warp.current->operands[0]][lane], kBytes);
  return accesses.finish();
}

void signal(Warp& warp, const Instruction& instruction) {
  for (const int lane : Each(warp.active & lanes_where(warp.words[instruction.operands[1]]))) {
    std::byte* const address = counter_of(warp, lane);
    const auto value = static_cast<int32_t>(static_cast<uint32_t>(value_at(address)) + 1);
    history_of(warp, address).signals.push_back({value, log_use(warp, lane, Use::kSignal)});
    std::memcpy(address, &value, kBytes);
  }
  warp.tick();
}

void await(Warp& warp, const Instruction& /*instruction*/) {
  for (const int lane : Each(warp.active)) {
    if (value_at(counter_of(warp, lane)) < needed_by(warp, lane)) return warp.stall();
  }
  std::vector<const Vantage*> signals;
  std::set<std::pair<const std::byte*, int32_t>> seen;
  for (const int lane : Each(warp.active)) {
    const int32_t needed = needed_by(warp, lane);
    if (!seen.emplace(counter_of(warp, lane), needed).second) continue;
    Counter& counter = history_of(warp, counter_of(warp, lane));
    for (const Counter::Signal& each : counter.signals) {
      if (each.value <= needed) signals.push_back(each.access.vantage);
    }
    counter.waits.try_emplace(needed, log_use(warp, lane, Use::kAwait));
  }
  for (const Vantage* signal : signals) {
    if (signal->cluster == &warp.cluster.log) warp.clock.learn(signal->clock);
  }
  warp.tick();
  warp.cluster.log.acquisitions.push_back({warp.now, std::move(signals)});
}

}  // namespace

std::string explain_await(const Warp& warp) {
  int lane = first_lane(warp.active);
  for (const int each : Each(warp.active)) {
    if (value_at(counter_of(warp, each)) < needed_by(warp, each)) lane = each;
  }
  return fmt::format("a counter that has {} of {}, while later blocks may not be resident",
                     value_at(counter_of(warp, lane)), needed_by(warp, lane));
}

Handler counter_handler(const ir::Op& op) {
  return op.code == ir::OpCode::kSignal ? signal : op.code == ir::OpCode::kAwait ? await : nullptr;
}

}  // namespace quark::sim
