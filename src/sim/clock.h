// Happens-before, as vector clocks. An agent is anything whose work finishes in order: a warp, its
// async copies, a warpgroup's wgmma groups, an mbarrier's phases, or the kernel before this one.
//
// An asynchronous op moves its data at once, but counts as an event of its own agent. No warp knows
// of that event until it has waited for it, so the op lasts as long as the hardware could let it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace quark::sim {

using Agent = uint32_t;

/// An agent's times count from 1.
struct Event {
  Agent agent = 0;
  uint32_t time = 0;

  bool operator==(const Event&) const = default;
};

inline constexpr Event kPreviousKernelDone = {0, 1};
inline constexpr Event kNever = {0, 2};

/// The events that are certain to have happened.
class Clock {
 public:
  bool knows(Event event) const {
    return event.time <= (event.agent < times_.size() ? times_[event.agent] : 0);
  }

  bool knows(const Clock& other) const {
    for (Agent agent = 0; agent < other.times_.size(); ++agent) {
      if (!knows(Event{agent, other.times_[agent]})) return false;
    }
    return true;
  }

  void learn(Event event) {
    if (event.agent >= times_.size()) times_.resize(event.agent + 1);
    times_[event.agent] = std::max(times_[event.agent], event.time);
  }

  void learn(const Clock& other) {
    if (other.times_.size() > times_.size()) times_.resize(other.times_.size());
    for (size_t i = 0; i < other.times_.size(); ++i) {
      times_[i] = std::max(times_[i], other.times_[i]);
    }
  }

  bool operator==(const Clock&) const = default;

  void forget() { times_.clear(); }

 private:
  std::vector<uint32_t> times_;
};

}  // namespace quark::sim
