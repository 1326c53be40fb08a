// What each cluster did to global memory. Clusters run apart, so races are found afterwards.
#pragma once

#include <array>
#include <cstddef>
#include <deque>
#include <vector>

#include "ir/kernel.h"
#include "sim/clock.h"

namespace quark::sim {

struct ClusterLog;

/// A warp, and what it knew at some moment of its own cluster.
struct Vantage {
  const ClusterLog* cluster;
  std::array<int, 3> block;
  int warp;
  Clock clock;
};

enum class Use : uint8_t { kRead, kWrite, kAwait, kSignal };

constexpr bool changes(Use use) { return use == Use::kWrite || use == Use::kSignal; }
constexpr bool is_atomic(Use use) { return use == Use::kAwait || use == Use::kSignal; }

struct GlobalAccess {
  const std::byte* begin;
  const std::byte* end;
  const ir::Op* op;
  const Vantage* vantage;  // Null where only the kernel is still known.
  Event done;
  uint32_t order;  // Within its cluster.
  uint16_t parameter;
  uint8_t lane;
  Use use;
};

/// Whoever knows of the event knows all that the signals' warps did.
struct Acquisition {
  Event event;
  std::vector<const Vantage*> signals;
};

struct ClusterLog {
  int launch = 0;  // These two are in the order of execution.
  int64_t index = 0;
  std::deque<Vantage> vantages;
  std::vector<GlobalAccess> accesses;
  std::vector<Acquisition> acquisitions;
  bool has_waited = false;      // For the kernel before.
  int blocks_that_trigger = 0;  // Those that let the next kernel start before that wait.
};

/// The signals of one counter that overlapping kernels have made, and the waits for it.
struct Counter {
  struct Use {
    int32_t value;  // That a signal leaves, or that a wait needs.
    GlobalAccess access;
  };

  std::vector<Use> signals;
  std::vector<Use> waits;
};

}  // namespace quark::sim
