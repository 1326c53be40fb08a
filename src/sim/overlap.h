// Races in global memory: within a kernel, and with the kernels that may still run beside it.
#pragma once

#include <deque>
#include <map>
#include <span>

#include "sim/code.h"
#include "sim/global_log.h"

namespace quark::sim {

/// The memory that one parameter may touch. The parameter points to its start.
using Memory = std::span<std::byte>;

[[noreturn]] void fail_race(const ir::Kernel& kernel, std::span<const Memory> arguments,
                            const GlobalAccess& later, const GlobalAccess& earlier);

/// Follows a chain of launches, each of which may start before the one ahead has finished.
class Overlap {
 public:
  /// Which of a parameter's reads could be in a race, and so must be logged.
  enum class Watch : uint8_t { kNone, kBeforeWait, kAll };

  struct Launch {
    const Code* code;
    std::span<const Memory> arguments;
    std::vector<Watch> watches;
    std::vector<ClusterLog> clusters;
    std::vector<GlobalAccess> accesses;     // Once it is over: those of all clusters, by address,
    std::vector<const std::byte*> reaches;  // and the furthest end up to each.
  };

  /// The code and the arguments must outlive this.
  Launch& begin(const Code& code, std::span<const Memory> arguments, int64_t clusters);
  /// Throws a `KernelError` if that launch has a race.
  void end();

  Counter& counter_at(const std::byte* address) { return counters_[address]; }

 private:
  void forget_earlier();

  std::deque<Launch> launches_;
  int count_ = 0;
  std::map<const std::byte*, Counter> counters_;
};

}  // namespace quark::sim
