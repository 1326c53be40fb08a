#include "sim/machine.h"

#include <algorithm>

#include "core/check.h"

namespace quark::sim {
namespace {

/// The most registers that the compiler may give each thread.
int register_budget(const ir::Geometry& geometry) {
  constexpr int kMultiprocessorRegisters = 65536;
  constexpr int kGranule = 8;
  const int share = kMultiprocessorRegisters / (geometry.threads * geometry.min_resident);
  return std::min(share / kGranule * kGranule, 256);
}

}  // namespace

Warp::Warp(Block& owner, int position, Agent warpgroup)
    : block(owner),
      cluster(owner.cluster),
      index(position),
      next(cluster.code.instructions.data()),
      words(cluster.code.word_slots),
      pointers(cluster.code.pointer_slots),
      now{cluster.new_agent(), 0},
      progress{cluster.new_agent(), 0},
      copies{.latest = {cluster.new_agent(), 0}},
      wgmmas{.agent = warpgroup},
      thread_registers(register_budget(cluster.kernel.geometry)) {
  wgmmas.registers.resize(cluster.code.wgmma_slots);
  tick();
  if (!cluster.code.starts_early) clock.learn(kPreviousKernelDone);
}

void Warp::require_all_lanes() const {
  if (active != kAllLanes) {
    fail(first_lane(~active), "all 32 lanes must take part, but the active ones are {:#010x}",
         active);
  }
}

void Warp::fail_in(const ir::Op& op, int lane, std::string_view message) const {
  quark::fail<KernelError>("{}, {}, thread {}: {}", ir::describe(cluster.kernel, op), block.name(),
                           index * kWarpSize + lane, message);
}

Block::Block(Cluster& owner, int position)
    : cluster(owner),
      rank(position),
      index(owner.first_block),
      running_warps(owner.kernel.geometry.threads / kWarpSize),
      shared(owner.kernel.shared_bytes),
      history(owner.kernel.shared_bytes) {
  index[0] += rank;
  warps.reserve(running_warps);
  Agent warpgroup = 0;
  for (int warp = 0; warp < running_warps; ++warp) {
    if (warp % kWarpsPerGroup == 0) warpgroup = cluster.new_agent();
    warps.emplace_back(*this, warp, warpgroup);
  }
}

std::string Block::name() const {
  return fmt::format("block ({}, {}, {})", index[0], index[1], index[2]);
}

void Block::stay_for(const Access& access) {
  if (access.done.agent >= stays_for.size()) stays_for.resize(access.done.agent + 1);
  Access& latest = stays_for[access.done.agent];
  if (access.done.time >= latest.done.time) latest = access;
}

Cluster::Cluster(Overlap& kernels, Overlap::Launch& launch, int64_t index, ir::Numbers given,
                 std::array<int, 3> first)
    : code(*launch.code),
      kernel(*code.kernel),
      arguments(launch.arguments),
      overlap(kernels),
      watches(launch.watches),
      log(launch.clusters[index]),
      numbers(given),
      first_block(first) {
  for (int rank = 0; rank < kernel.geometry.cluster; ++rank) {
    running_warps += blocks.emplace_back(*this, rank).running_warps;
  }
}

Block& Cluster::reach(const Warp& warp, int lane, uint32_t rank) {
  if (rank >= blocks.size()) {
    warp.fail(lane, "rank {} is outside the cluster of {} blocks", rank, blocks.size());
  }
  Block& block = blocks[rank];
  if (block.running_warps == 0) warp.fail(lane, "{} has exited", block.name());

  return block;
}

std::string mention(const ir::Op& op) {
  return fmt::format("op '{}' ({}:{})", ir::info(op.code).name, op.location.file, op.location.line);
}

std::string mention(const Access& access) {
  return fmt::format("{} of warp {} of {}", mention(*access.op), access.warp->index,
                     access.warp->block.name());
}

}  // namespace quark::sim
