#include "sim/scheduler.h"

#include <string>

#include "sim/handlers.h"
#include "sim/mbarrier.h"

namespace quark::sim {
namespace {

using ir::OpCode;
using State = Warp::State;

/// Returns whether the warp got anywhere.
bool run_until_stalled(Warp& warp) {
  int64_t tried = 0;
  for (warp.state = State::kRunning; warp.state == State::kRunning; ++tried) {
    warp.current = warp.next++;
    warp.current->run(warp, *warp.current);
  }
  return tried > 1 || warp.state == State::kExited;
}

std::string awaited_by(const Warp& warp) {
  const ir::Op& op = *warp.current->op;
  switch (op.code) {
    case OpCode::kBarrier: {
      const NamedBarrier& barrier = warp.block.barriers.at(op.attributes[0]);
      return fmt::format("barrier {}, which has {} of {} threads", op.attributes[0],
                         barrier.arrived, barrier.threads);
    }
    case OpCode::kClusterWait:
      return fmt::format("the cluster's barrier, which has {} of {} warps",
                         warp.cluster.barrier.arrived, warp.cluster.running_warps);
    case OpCode::kMbarrierWait: return explain_mbarrier_wait(warp);
    case OpCode::kAwait: return explain_await(warp);
    case OpCode::kSetRegisters: return "registers that no other warp gives up";
    default: return "the other warps of its warpgroup";
  }
}

std::string plight_of(const Warp& warp) {
  if (warp.state == State::kExited) return "exited";
  return fmt::format("stuck in {} on {}", mention(*warp.current->op), awaited_by(warp));
}

/// Neighbouring warps in the same plight share an entry.
std::string plights_in(const Block& block) {
  std::string text;
  for (size_t first = 0, end = 0; first < block.warps.size(); first = end) {
    const std::string plight = plight_of(block.warps[first]);
    while (end < block.warps.size() && plight_of(block.warps[end]) == plight) ++end;
    const std::string warps = end == first + 1 ? fmt::format("warp {}", first)
                                               : fmt::format("warps {}-{}", first, end - 1);
    text += fmt::format("; {} of {} {}", warps, block.name(), plight);
  }
  return text;
}

[[noreturn]] void fail_deadlock(const Warp& stalled) {
  std::string text = "deadlock";
  for (const Block& block : stalled.cluster.blocks) text += plights_in(block);
  stalled.fail_in(*stalled.current->op, first_lane(stalled.active), text);
}

}  // namespace

void run_to_completion(Cluster& cluster) {
  while (cluster.running_warps > 0) {
    bool progress = false;
    const Warp* stalled = nullptr;
    for (Block& block : cluster.blocks) {
      for (Warp& warp : block.warps) {
        if (warp.state == State::kExited) continue;
        progress |= run_until_stalled(warp);
        if (stalled == nullptr && warp.state == State::kStalled) stalled = &warp;
      }
    }
    if (!progress && stalled != nullptr) fail_deadlock(*stalled);
  }
}

}  // namespace quark::sim
