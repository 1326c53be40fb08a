#include "ops/cases/trials.h"

#include <algorithm>

#include "core/check.h"
#include "core/parallel.h"
#include "ops/cases/compare.h"
#include "tuning/timing.h"

namespace quark::ops {
namespace {

/// Twice the largest L2 cache: the 96 MB of an RTX 5090.
constexpr size_t kColdBytes = size_t{192} << 20;

struct Offer {
  std::string problem;
  std::vector<std::string> candidates;
};

/// That of the case's last kernel that has something to choose, if any has.
Offer offer_of(const Case& offering, const ir::Target& target) {
  const std::unique_ptr<Stream> stream = open_offline_device(target)->create_stream();
  Operands operands(*stream, 1);
  Offer offer;
  const tuning::Chooser observer(
      [&](const tuning::SearchSpace& space) { offer = {space.problem, space.candidates()}; });
  offering.launch(*stream, offering.build(operands));
  return offer;
}

Launcher configured(const Case& tried, const Offer& offer, const tuning::Trial& trial) {
  return [&](Queue& queue, const std::any& op) {
    const tuning::Chooser chooser([&](const tuning::SearchSpace& space) {
      if (space.problem == offer.problem) space.apply(trial.configuration);
    });
    tried.launch(queue, op);
  };
}

}  // namespace

CaseTimer::CaseTimer(const Case& timed_case, Device& device)
    : work_(timed_case.work), default_launch_(timed_case.launch), stream_(device.create_stream()) {
  Operands operands(*stream_, 1);
  do {
    operands.next_layer();
    layers_.push_back(timed_case.build(operands));
  } while (device.info().is_gpu() && layers_.size() < tuning::kLaunchesInAGraph &&
           operands.cold_bytes() < kColdBytes);
  stream_->synchronize();
}

Timing CaseTimer::time(const Launcher& launch) {
  Recording recording(stream_->device().shared_from_this());
  for (const std::any& layer : layers_) (launch ? launch : default_launch_)(recording, layer);
  const double seconds = tuning::seconds_per_command(*stream_, recording.commands()) *
                         static_cast<double>(recording.commands().size()) /
                         static_cast<double>(layers_.size());
  return {.microseconds = seconds * 1e6,
          .teraflops = work_.flops / seconds * 1e-12,
          .gigabytes = work_.bytes / seconds * 1e-9};
}

std::vector<tuning::Trial> try_candidates(const Case& tried, Device& device, int candidates) {
  std::vector<tuning::Trial> trials;
  const Offer offer = offer_of(tried, device.info().target.value());
  for (const std::string& configuration : offer.candidates) {
    if (std::ssize(trials) < candidates)
      trials.push_back({configuration, static_cast<int>(trials.size())});
  }
  const Reference reference(tried);
  parallel_for(std::ssize(trials), [&](int64_t i) {
    const Comparison comparison = reference.compare(device, configured(tried, offer, trials[i]));
    require<KernelError>(comparison.passed(), "{} is wrong as '{}': {}", tried.name,
                         trials[i].configuration, comparison.report());
  });
  CaseTimer timer(tried, device);
  for (tuning::Trial& trial : trials)
    trial.microseconds = timer.time(configured(tried, offer, trial)).microseconds;
  std::ranges::stable_sort(trials, {}, &tuning::Trial::microseconds);
  return trials;
}

std::map<std::string, const Case*> cases_by_problem(const ir::Target& target) {
  const std::vector<Case>& cases = all_cases();
  std::vector<std::string> problems(cases.size());
  parallel_for(std::ssize(cases), [&](int64_t i) {
    if (cases[i].runs_on(target)) problems[i] = offer_of(cases[i], target).problem;
  });
  std::map<std::string, const Case*> found;
  for (size_t i = 0; i < cases.size(); ++i) found.try_emplace(problems[i], &cases[i]);
  return found;
}

}  // namespace quark::ops
