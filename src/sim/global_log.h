// What each cluster did to global memory. Races within it are found as it runs, and others
// afterwards.
#pragma once

#include <array>
#include <cstddef>
#include <deque>
#include <map>
#include <unordered_map>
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
  size_t acquisitions;  // That its cluster had made.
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
  uint16_t parameter;
  uint8_t lane;
  Use use;
};

constexpr bool conflict(const GlobalAccess& a, const GlobalAccess& b) {
  return (changes(a.use) || changes(b.use)) && !(is_atomic(a.use) && is_atomic(b.use));
}

/// Whoever knows of the event knows all that the signals' warps did.
struct Acquisition {
  Event event;
  std::vector<const Vantage*> signals;
};

struct ClusterLog {
  /// Returns the earlier access that it races with, if there is one.
  const GlobalAccess* add(const GlobalAccess& access);

  int launch = 0;  // These two are in the order of execution.
  int64_t index = 0;
  std::deque<Vantage> vantages;
  std::vector<GlobalAccess> accesses;  // Of a warp's like ones, only the latest.
  std::unordered_multimap<uintptr_t, size_t> by_line;
  std::vector<Acquisition> acquisitions;
  bool has_waited = false;      // For the kernel before.
  int blocks_that_trigger = 0;  // Those that let the next kernel start before that wait.
};

/// The signals of one counter that overlapping kernels have made, and the waits for it.
struct Counter {
  struct Signal {
    int32_t value;  // That it leaves.
    GlobalAccess access;
  };

  std::vector<Signal> signals;
  std::map<int32_t, GlobalAccess> waits;  // By the count that they need.
};

}  // namespace quark::sim
