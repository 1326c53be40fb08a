// The state of one cluster of blocks while it runs.
#pragma once

#include <array>
#include <cstddef>
#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/format.h"
#include "sim/clock.h"
#include "sim/code.h"
#include "sim/history.h"
#include "sim/lanes.h"
#include "sim/overlap.h"

namespace quark::sim {

struct Block;
struct Cluster;

inline constexpr int kWarpsPerGroup = ir::kWarpgroupSize / kWarpSize;

/// A warp's `cp.async` ops. Each lane numbers its own groups.
struct AsyncCopies {
  struct Pending {
    uint32_t time;
    Mask lanes;    // Those that have not waited for it yet.
    Words groups;  // The group that it belongs to in each lane.
  };

  Event latest;
  Words committed{};
  std::vector<Pending> pending;
};

/// A warp's share of its warpgroup's wgmma ops. Groups are numbered from 1.
struct Wgmmas {
  struct Register {
    uint32_t group = 0;  // The last that used it,
    const ir::Op* user = nullptr;
    uint32_t fences_needed = 0;  // and how many fences must have run since its last write.
    const ir::Op* writer = nullptr;
  };

  Agent agent = 0;  // One for the warpgroup.
  uint32_t fences = 0;
  uint32_t committed = 0;
  uint32_t retired = 0;
  std::vector<Register> registers;
};

struct Warp {
  enum class State : uint8_t { kRunning, kStalled, kExited };

  Warp(Block& owner, int position, Agent warpgroup);

  /// Sets the active lanes of a register.
  template <class T>
  void write(Lanes<T>& to, const Lanes<T>& from) const {
    if (active == kAllLanes) {
      to = from;
    } else {
      for (const int lane : Each(active)) to[lane] = from[lane];
    }
  }

  /// Adds all that the warp has done and knows to `to`. What it does next is a later event.
  void release(Clock& to) {
    to.learn(clock);
    tick();
  }

  void tick() {
    tick(now);
    tick(progress);
  }

  void tick(Event& own) {
    ++own.time;
    clock.learn(own);
  }

  /// Lets other warps run, and then tries the instruction again.
  void stall() {
    state = State::kStalled;
    next = current;
  }

  void require_all_lanes() const;

  /// Throws a `KernelError` about the current op.
  template <class... Args>
  [[noreturn, gnu::noinline]] void fail(int lane, fmt::format_string<Args&...> message,
                                        Args... args) const {
    fail_in(*current->op, lane, fmt::format(message, args...));
  }
  [[noreturn]] void fail_in(const ir::Op& op, int lane, std::string_view message) const;

  Block& block;
  Cluster& cluster;
  int index;  // In its block.

  State state = State::kRunning;
  const Instruction* current = nullptr;
  const Instruction* next;
  Mask active = kAllLanes;
  std::vector<Mask> suspended;  // The lanes that each enclosing region resumes with.
  std::vector<Words> words;
  std::vector<Pointers> pointers;

  Event now;
  Event progress;  // Says only how far the warp has got, and orders none of its accesses.
  Clock clock;
  struct ProxyFence {
    Event after;      // The first event after it.
    uint32_t copies;  // How many of the warp's asynchronous copies it had waited for.
  };
  std::vector<ProxyFence> proxy_fences;
  const Vantage* vantage = nullptr;  // Its latest.
  AsyncCopies copies;
  Wgmmas wgmmas;
  bool asleep = false;  // At a named barrier.
  uint32_t cluster_arrivals = 0;
  uint32_t cluster_waits = 0;
  int thread_registers;
};

struct NamedBarrier {
  int threads = 0;
  int arrived = 0;
  Mask sleepers = 0;  // A bit for each warp.
  Clock clock;
};

struct Mbarrier {
  int address = 0;
  int arrivals = 0;  // For each phase.
  int arrivals_left = 0;
  int64_t bytes_left = 0;  // Negative if bytes have landed before they were expected.
  Event completed;         // Its time is the number of phases that are over.
  Event initialised;
  Event fenced = kNever;
  Clock contributions;  // The events that the current phase has counted,
  Clock ended_by;       // and those that the one before did.
  Clock gathered;       // What the phases so far were told, the current one included.
  Clock released;       // What a wait learns.
};

struct Block {
  static constexpr int kNamedBarriers = 16;

  Block(Cluster& owner, int position);
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;

  /// As "block (3, 0, 0)".
  std::string name() const;

  /// The block must not exit before the access is over.
  void stay_for(const Access& access);

  Cluster& cluster;
  int rank;
  std::array<int, 3> index;
  std::vector<Warp> warps;
  int running_warps;
  Clock at_exit;
  std::vector<Access> stays_for;  // The latest of each agent.

  std::vector<std::byte> shared;
  History history;
  std::array<NamedBarrier, kNamedBarriers> barriers;
  std::vector<Mbarrier> mbarriers;
  bool has_triggered = false;  // Whether it has let the next kernel start.
  int spare_registers = 0;     // For each lane of one warp.
};

struct ClusterBarrier {
  int arrived = 0;  // Warps.
  uint32_t completed = 0;
  Clock gathered;
  Clock released;
};

struct Cluster {
  Cluster(Overlap& kernels, Overlap::Launch& launch, int64_t index, ir::Numbers given,
          std::array<int, 3> first);
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;

  Agent new_agent() { return ++last_agent; }

  /// The block of that rank, which a lane of `warp` is about to access.
  Block& reach(const Warp& warp, int lane, uint32_t rank);

  const Code& code;
  const ir::Kernel& kernel;
  std::span<const Memory> arguments;
  Overlap& overlap;
  std::span<const Overlap::Watch> watches;
  ClusterLog& log;
  ir::Numbers numbers;
  std::array<int, 3> first_block;
  Agent last_agent = kPreviousKernelDone.agent;
  std::deque<Block> blocks;
  int running_warps = 0;
  ClusterBarrier barrier;
};

/// As "op 'store' (src/ops/gemm/epilogue.cpp:12)".
std::string mention(const ir::Op& op);
/// Likewise, followed by " of warp 2 of block (3, 0, 0)".
std::string mention(const Access& access);

}  // namespace quark::sim
