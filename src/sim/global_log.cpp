#include "sim/global_log.h"

#include <tuple>

namespace quark::sim {
namespace {

constexpr uintptr_t kLineBytes = 128;

/// Whatever races with the earlier from now on, or from another cluster, races with the later too.
bool supersedes(const GlobalAccess& later, const GlobalAccess& earlier) {
  const auto kind = [](const GlobalAccess& x) {
    return std::tuple(x.begin, x.end, x.use, x.done.agent, x.vantage->acquisitions,
                      x.vantage->clock.knows(kPreviousKernelDone));
  };
  return kind(later) == kind(earlier) && later.done.time >= earlier.done.time;
}

}  // namespace

const GlobalAccess* ClusterLog::add(const GlobalAccess& access) {
  const uintptr_t first = reinterpret_cast<uintptr_t>(access.begin) / kLineBytes;
  const uintptr_t last = reinterpret_cast<uintptr_t>(access.end - 1) / kLineBytes;
  GlobalAccess* superseded = nullptr;
  for (uintptr_t line = first; line <= last; ++line) {
    for (auto [entry, end] = by_line.equal_range(line); entry != end; ++entry) {
      GlobalAccess& other = accesses[entry->second];
      if (other.end <= access.begin || access.end <= other.begin) continue;
      if (conflict(other, access) && !access.vantage->clock.knows(other.done)) return &other;
      if (supersedes(access, other)) superseded = &other;
    }
  }
  if (superseded != nullptr) {
    *superseded = access;
    return nullptr;
  }
  for (uintptr_t line = first; line <= last; ++line) by_line.emplace(line, accesses.size());
  accesses.push_back(access);
  return nullptr;
}

}  // namespace quark::sim
