#include "sim/overlap.h"

#include <algorithm>
#include <ranges>
#include <tuple>
#include <utility>

#include "core/check.h"
#include "sim/machine.h"

namespace quark::sim {
namespace {

using Launch = Overlap::Launch;

bool overlaps(const Memory& a, const Memory& b) {
  return a.data() < b.data() + b.size() && b.data() < a.data() + a.size();
}

bool writes_within(const Launch& launch, const Memory& memory) {
  return std::ranges::any_of(launch.code->written_parameters, [&](int parameter) {
    return overlaps(launch.arguments[parameter], memory);
  });
}

/// Happens-before between clusters and between kernels, which only counters and grid waits make.
class Ordering {
 public:
  bool is_before(const GlobalAccess& earlier, int its_launch, const Vantage& later) {
    const ClusterLog* const cluster =
        earlier.vantage != nullptr ? earlier.vantage->cluster : nullptr;
    if (cluster == later.cluster) return later.clock.knows(earlier.done);
    if (its_launch < first_running(later)) return true;
    return std::ranges::any_of(later.cluster->acquisitions, [&](const Acquisition& acquisition) {
      if (!later.clock.knows(acquisition.event)) return false;
      const Knowledge& known = knowledge_of(acquisition);
      const auto found = known.clocks.find(cluster);
      return its_launch < known.first_running ||
             (found != known.clocks.end() && found->second.knows(earlier.done));
    });
  }

  bool is_before(const GlobalAccess& earlier, const GlobalAccess& later) {
    return is_before(earlier, earlier.vantage->cluster->launch, *later.vantage);
  }

 private:
  struct Knowledge {
    int first_running = 0;
    std::map<const ClusterLog*, Clock> clocks;
  };

  /// The launches before it are over.
  static int first_running(const Vantage& vantage) {
    return vantage.clock.knows(kPreviousKernelDone) ? vantage.cluster->launch : 0;
  }

  const Knowledge& knowledge_of(const Acquisition& acquisition) {
    const Knowledge*& known = by_acquisition_[&acquisition];
    if (known != nullptr) return *known;
    const auto [entry, is_new] = by_signals_.try_emplace(acquisition.signals);
    // The latest often knows of all the others.
    for (const Vantage* signal : std::views::reverse(acquisition.signals)) {
      if (is_new) learn(entry->second, *signal);
    }
    known = &entry->second;
    return *known;
  }

  void learn(Knowledge& all, const Vantage& signal) {
    if (all.clocks[signal.cluster].knows(signal.clock)) return;
    all.clocks[signal.cluster].learn(signal.clock);
    all.first_running = std::max(all.first_running, first_running(signal));
    for (const Acquisition& acquisition : signal.cluster->acquisitions) {
      if (!signal.clock.knows(acquisition.event)) continue;
      const Knowledge& more = knowledge_of(acquisition);
      all.first_running = std::max(all.first_running, more.first_running);
      for (const auto& [cluster, clock] : more.clocks) all.clocks[cluster].learn(clock);
    }
  }

  std::map<std::vector<const Vantage*>, Knowledge> by_signals_;
  std::map<const Acquisition*, const Knowledge*> by_acquisition_;
};

std::string block_name(const Vantage& vantage) {
  return fmt::format("block ({}, {}, {})", vantage.block[0], vantage.block[1], vantage.block[2]);
}

std::string mention(const GlobalAccess& access) {
  if (access.vantage == nullptr) return sim::mention(*access.op);
  return fmt::format("{} of warp {} of {}", sim::mention(*access.op), access.vantage->warp,
                     block_name(*access.vantage));
}

[[noreturn]] void fail_at(const ir::Kernel& kernel, std::span<const Memory> arguments,
                          const GlobalAccess& access, const std::byte* address,
                          std::string_view problem) {
  fail<KernelError>("{}, {}, thread {}: race at offset {} of parameter '{}' {}",
                    ir::describe(kernel, *access.op), block_name(*access.vantage),
                    access.vantage->warp * kWarpSize + access.lane,
                    address - arguments[access.parameter].data(),
                    kernel.parameters[access.parameter].name, problem);
}

std::string_view noun_for(const GlobalAccess& access) {
  return changes(access.use) ? "write" : "read";
}

void check_pair(const Launch& launch, const GlobalAccess& a, const GlobalAccess& b,
                Ordering& ordering) {
  if (a.vantage->cluster == b.vantage->cluster || !conflict(a, b)) return;
  const auto& [earlier, later] =
      a.vantage->cluster->index < b.vantage->cluster->index ? std::tie(a, b) : std::tie(b, a);
  if (!ordering.is_before(earlier, later))
    fail_race(*launch.code->kernel, launch.arguments, later, earlier);
}

/// One sweep over the addresses. Reads are never compared with each other.
void check_between_clusters(const Launch& launch, Ordering& ordering) {
  std::array<std::vector<const GlobalAccess*>, 2> open;
  auto& [reads, writes] = open;
  const auto meet = [&](std::vector<const GlobalAccess*>& others, const GlobalAccess& access) {
    std::erase_if(others, [&](const GlobalAccess* other) { return other->end <= access.begin; });
    for (const GlobalAccess* other : others) check_pair(launch, *other, access, ordering);
  };
  for (const GlobalAccess& access : launch.accesses) {
    meet(writes, access);
    if (changes(access.use)) meet(reads, access);
    (changes(access.use) ? writes : reads).push_back(&access);
  }
}

void check_against(const Launch& launch, const GlobalAccess& access, const Launch& past,
                   Ordering& ordering) {
  const auto first = std::ranges::upper_bound(past.reaches, access.begin) - past.reaches.begin();
  for (const GlobalAccess& other : std::span(past.accesses).subspan(first)) {
    if (other.begin >= access.end) break;
    if (other.end <= access.begin || !conflict(other, access) ||
        ordering.is_before(other, past.clusters[0].launch, *access.vantage))
      continue;
    const std::string& name = past.code->kernel->name;
    fail_at(*launch.code->kernel, launch.arguments, access, std::max(other.begin, access.begin),
            other.op == nullptr
                ? fmt::format("with kernel '{}', which takes that memory and may still run", name)
                : fmt::format(
                      "with the {} by {} of kernel '{}', which may still run before the grid wait",
                      noun_for(other), mention(other), name));
  }
}

/// A wait shows which signals have come only if no others could have come in their place.
void check_counter(const Launch& launch, const Counter& counter, Ordering& ordering) {
  for (const Counter::Signal& further : counter.signals) {
    const auto above = counter.waits.lower_bound(further.value);
    if (above == counter.waits.begin()) continue;
    const auto& [needed, wait] = *std::prev(above);
    for (const Counter::Signal& counted : counter.signals) {
      if (counted.value > needed || ordering.is_before(counted.access, further.access)) continue;
      fail_at(*launch.code->kernel, launch.arguments, wait, wait.begin,
              fmt::format("with {}, which may count towards {} in place of {}",
                          mention(further.access), needed, mention(counted.access)));
    }
  }
}

void gather(Launch& launch) {
  for (ClusterLog& cluster : launch.clusters) {
    const std::vector<GlobalAccess> own = std::exchange(cluster.accesses, {});
    launch.accesses.insert(launch.accesses.end(), own.begin(), own.end());
  }
  std::ranges::stable_sort(launch.accesses, {}, &GlobalAccess::begin);
}

/// A kernel that makes no signals is either over or not, so its blocks no longer matter. Its reads
/// were not all logged, so it counts as reading all that it takes.
void summarize(Launch& launch) {
  std::vector<GlobalAccess> runs;
  for (GlobalAccess access : launch.accesses) {
    if (!changes(access.use)) continue;
    access.vantage = nullptr;
    if (!runs.empty() && runs.back().end >= access.begin && runs.back().op == access.op) {
      runs.back().end = std::max(runs.back().end, access.end);
    } else {
      runs.push_back(access);
    }
  }
  for (const Memory& memory : launch.arguments)
    runs.push_back(
        {.begin = memory.data(), .end = memory.data() + memory.size(), .use = Use::kRead});
  std::ranges::sort(runs, {}, &GlobalAccess::begin);
  launch.accesses = std::move(runs);
  launch.clusters = {{.launch = launch.clusters[0].launch}};
}

}  // namespace

void fail_race(const ir::Kernel& kernel, std::span<const Memory> arguments,
               const GlobalAccess& later, const GlobalAccess& earlier) {
  fail_at(kernel, arguments, later, std::max(later.begin, earlier.begin),
          fmt::format("with the {} by {}, which nothing orders before this", noun_for(earlier),
                      mention(earlier)));
}

Launch& Overlap::begin(const Code& code, std::span<const Memory> arguments, int64_t clusters) {
  if (!code.starts_early) {
    launches_.clear();
    counters_.clear();
  }
  Launch next{&code, arguments, {}, std::vector<ClusterLog>(clusters)};
  for (const Memory& memory : arguments) {
    const auto writes = [&](const Launch& launch) { return writes_within(launch, memory); };
    next.watches.push_back(code.signals || writes(next)             ? Watch::kAll
                           : std::ranges::any_of(launches_, writes) ? Watch::kBeforeWait
                                                                    : Watch::kNone);
  }
  ++count_;
  for (int64_t index = 0; index < clusters; ++index) next.clusters[index] = {count_, index};
  return launches_.emplace_back(std::move(next));
}

void Overlap::end() {
  Launch& launch = launches_.back();
  if (launch.clusters.empty()) return launches_.pop_back();
  gather(launch);
  Ordering ordering;
  check_between_clusters(launch, ordering);
  for (const GlobalAccess& access : launch.accesses) {
    if (access.vantage->clock.knows(kPreviousKernelDone)) continue;
    for (size_t past = 0; past + 1 < launches_.size(); ++past)
      check_against(launch, access, launches_[past], ordering);
  }
  for (auto& [address, counter] : counters_) {
    check_counter(launch, counter, ordering);
    counter.waits.clear();
  }

  const ir::Kernel& kernel = *launch.code->kernel;
  require<KernelError>(
      launches_.size() == 1 || std::ranges::any_of(launch.clusters, &ClusterLog::has_waited),
      "kernel '{}' never reaches its grid wait, so the next kernel's would not cover the one "
      "before",
      kernel.name);
  const bool hides_earlier = std::ranges::any_of(launch.clusters, [&](const ClusterLog& cluster) {
    return cluster.blocks_that_trigger < kernel.geometry.cluster;
  });
  if (!launch.code->signals) summarize(launch);
  for (const GlobalAccess& access : launch.accesses)
    launch.reaches.push_back(
        std::max(launch.reaches.empty() ? nullptr : launch.reaches.back(), access.end));
  if (hides_earlier) forget_earlier();
}

// Counters and acquisitions may still point into a launch that signals.
void Overlap::forget_earlier() {
  for (size_t past = 0; past + 1 < launches_.size(); ++past) {
    launches_[past].accesses = std::vector<GlobalAccess>();
    launches_[past].reaches = std::vector<const std::byte*>();
  }
  while (launches_.size() > 1 && !launches_.front().code->signals) launches_.pop_front();
}

}  // namespace quark::sim
