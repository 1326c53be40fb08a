// Named barriers, the cluster's barrier, the wait for the previous kernel, and a warp's exit.
#include <utility>

#include "sim/handlers.h"
#include "sim/machine.h"

namespace quark::sim {
namespace {

using ir::OpCode;

void arrive(Warp& warp, const Instruction& instruction) {
  warp.require_all_lanes();
  const int64_t id = instruction.op->attributes[0];
  const auto threads = static_cast<int>(instruction.op->attributes[1]);
  NamedBarrier& barrier = warp.block.barriers.at(id);
  if (barrier.arrived > 0 && barrier.threads != threads) {
    warp.fail(0, "barrier {} is for {} threads here, but for {} in a warp that arrived before", id,
              threads, barrier.threads);
  }
  barrier.threads = threads;
  barrier.arrived += kWarpSize;
  if (warp.asleep) barrier.sleepers |= Mask{1} << warp.index;
  warp.release(barrier.clock);
  if (barrier.arrived < threads) return;

  for (const int index : Each(barrier.sleepers)) {
    Warp& sleeper = warp.block.warps[index];
    sleeper.clock.learn(barrier.clock);
    sleeper.asleep = false;
  }
  barrier.arrived = 0;
  barrier.sleepers = 0;
  barrier.clock.forget();
}

void complete_if_all_arrived(Cluster& cluster) {
  ClusterBarrier& barrier = cluster.barrier;
  if (barrier.arrived == 0 || barrier.arrived < cluster.running_warps) return;
  barrier.arrived = 0;
  ++barrier.completed;
  barrier.released = barrier.gathered;
}

void cluster_arrive(Warp& warp, const Instruction& instruction) {
  warp.require_all_lanes();
  if (warp.cluster_arrivals != warp.cluster_waits) {
    warp.fail(0, "arrives at the cluster's barrier again without having waited");
  }
  ++warp.cluster_arrivals;
  ++warp.cluster.barrier.arrived;
  if (const bool relaxed = instruction.op->attributes[0] != 0; relaxed) {
    warp.cluster.barrier.gathered.learn(warp.progress);
    warp.tick(warp.progress);
  } else {
    warp.release(warp.cluster.barrier.gathered);
  }
  complete_if_all_arrived(warp.cluster);
}

void cluster_wait(Warp& warp, const Instruction& /*instruction*/) {
  warp.require_all_lanes();
  if (warp.cluster_arrivals == warp.cluster_waits) {
    warp.fail(0, "waits at the cluster's barrier without having arrived");
  }
  if (warp.cluster.barrier.completed < warp.cluster_arrivals) {
    warp.stall();
    return;
  }
  ++warp.cluster_waits;
  warp.clock.learn(warp.cluster.barrier.released);
}

void grid_wait(Warp& warp, const Instruction& /*instruction*/) {
  warp.clock.learn(kPreviousKernelDone);
  warp.cluster.log.has_waited = true;
}

void launch_dependents(Warp& warp, const Instruction& /*instruction*/) {
  if (!warp.clock.knows(kPreviousKernelDone) && !std::exchange(warp.block.has_triggered, true))
    ++warp.cluster.log.blocks_that_trigger;
}

}  // namespace

void arrive_and_sleep(Warp& warp, const Instruction& instruction) {
  warp.asleep = true;
  arrive(warp, instruction);
}

void wait_until_woken(Warp& warp, const Instruction& /*instruction*/) {
  if (warp.asleep) warp.stall();
}

void exit_warp(Warp& warp, const Instruction& instruction) {
  warp.state = Warp::State::kExited;

  // An exit stands in for an arrival at the cluster's barrier.
  Cluster& cluster = warp.cluster;
  if (warp.cluster_arrivals > cluster.barrier.completed) {
    --cluster.barrier.arrived;
  } else {
    cluster.barrier.gathered.learn(warp.clock);
  }
  --cluster.running_warps;
  complete_if_all_arrived(cluster);

  Block& block = warp.block;
  block.at_exit.learn(warp.clock);
  if (--block.running_warps > 0) return;
  if (!block.at_exit.knows(kPreviousKernelDone)) launch_dependents(warp, instruction);
  for (const Access& access : block.stays_for) {
    if (block.at_exit.knows(access.done)) continue;
    access.warp->fail_in(
        *access.op, 0,
        fmt::format("{} may exit while this op still uses its shared memory", block.name()));
  }
}

Handler barrier_handler(const ir::Op& op) {
  switch (op.code) {
    case OpCode::kBarrierArrive: return arrive;
    case OpCode::kClusterArrive: return cluster_arrive;
    case OpCode::kClusterWait: return cluster_wait;
    case OpCode::kGridWait: return grid_wait;
    case OpCode::kLaunchDependents: return launch_dependents;
    default: return nullptr;
  }
}

}  // namespace quark::sim
