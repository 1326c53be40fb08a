#include "engine/tuner.h"

#include <algorithm>
#include <map>

#include "core/check.h"
#include "core/parallel.h"
#include "engine/step_timer.h"
#include "ops/cases/compare.h"
#include "ops/cases/timing.h"

namespace quark::engine {
namespace {

constexpr int kFinalists = 3;
/// Shares of a step's time. Less is lost in the noise of timing one.
constexpr double kLeastGain = 0.002;
constexpr double kLeastFinalShare = 0.02;

struct Offer {
  std::string problem;
  std::vector<std::string> candidates;
};

/// That of the case's last kernel that has something to choose, if any has.
Offer offer_of(const ops::Case& offering, const ir::Target& target) {
  const std::unique_ptr<Stream> stream = open_offline_device(target)->create_stream();
  ops::Operands operands(*stream, 1);
  Offer offer;
  const ops::Chooser observer(
      [&](const ops::SearchSpace& space) { offer = {space.problem, space.candidates()}; });
  offering.launch(*stream, offering.build(operands));
  return offer;
}

ops::Launcher configured(const ops::Case& tried, const Offer& offer, const Trial& trial) {
  return [&](Queue& queue, const std::any& op) {
    const ops::Chooser chooser([&](const ops::SearchSpace& space) {
      if (space.problem == offer.problem) space.apply(trial.configuration);
    });
    tried.launch(queue, op);
  };
}

const Trial& default_of(const TunedProblem& tuned) {
  return *std::ranges::find(tuned.trials, 0, &Trial::estimated_rank);
}

/// Neighbouring kernels overlap and share the caches, so the winner alone may not win in a step.
void hold_finals(StepTimer& timer, int steps, Tuning& tuning) {
  const auto step_ms = [&](const ops::Choices& choices) {
    timer.stepper().choose(choices);
    return timer.time(kStep, steps).median_ms;
  };
  ops::Choices defaults;
  for (const TunedProblem& tuned : tuning.problems) {
    defaults[tuned.problem] = default_of(tuned).configuration;
    tuning.choices[tuned.problem] = tuned.trials.front().configuration;
  }
  double best_ms = step_ms(tuning.choices);
  for (TunedProblem& tuned : tuning.problems) {
    if (tuned.launches * tuned.trials.front().microseconds < kLeastFinalShare * 1000 * best_ms)
      continue;
    tuned.trials.front().step_ms = best_ms;
    for (int place = 1; place < std::ssize(tuned.trials); ++place) {
      Trial& trial = tuned.trials[place];
      if (place >= kFinalists && trial.estimated_rank > 0) continue;
      ops::Choices changed = tuning.choices;
      changed[tuned.problem] = trial.configuration;
      trial.step_ms = step_ms(changed);
      if (trial.step_ms > best_ms * (1 - kLeastGain)) continue;
      best_ms = trial.step_ms;
      tuning.choices = changed;
    }
  }
  tuning.default_ms = step_ms(defaults);
  tuning.tuned_ms = step_ms(tuning.choices);
  if (tuning.tuned_ms < tuning.default_ms) return;
  tuning.choices = defaults;
  tuning.tuned_ms = tuning.default_ms;
}

}  // namespace

ops::Choices Tuning::departures() const {
  ops::Choices kept = choices;
  for (const TunedProblem& tuned : problems) {
    if (kept.at(tuned.problem) == default_of(tuned).configuration) kept[tuned.problem].clear();
  }
  return kept;
}

std::vector<Trial> try_candidates(const ops::Case& tried, Device& device, int candidates) {
  std::vector<Trial> trials;
  const Offer offer = offer_of(tried, device.info().target.value());
  for (const std::string& configuration : offer.candidates) {
    if (std::ssize(trials) < candidates)
      trials.push_back({configuration, static_cast<int>(trials.size())});
  }
  const ops::Reference reference(tried);
  parallel_for(std::ssize(trials), [&](int64_t i) {
    const ops::Comparison comparison =
        reference.compare(device, configured(tried, offer, trials[i]));
    require<KernelError>(comparison.passed(), "{} is wrong as '{}': {}", tried.name,
                         trials[i].configuration, comparison.report());
  });
  ops::CaseTimer timer(tried, device);
  for (Trial& trial : trials)
    trial.microseconds = timer.time(configured(tried, offer, trial)).microseconds;
  std::ranges::stable_sort(trials, {}, &Trial::microseconds);
  return trials;
}

std::map<std::string, int> launches_by_problem(const Stepper& stepper) {
  std::map<std::string, int> launches;
  const ops::Chooser counter([&](const ops::SearchSpace& space) { ++launches[space.problem]; });
  Recording recording(stepper.stream().device().shared_from_this());
  stepper.record(recording, kStep, 1);
  return launches;
}

std::map<std::string, const ops::Case*> cases_by_problem(const ir::Target& target) {
  const std::vector<ops::Case>& cases = ops::all_cases();
  std::vector<std::string> problems(cases.size());
  parallel_for(std::ssize(cases), [&](int64_t i) {
    if (cases[i].runs_on(target)) problems[i] = offer_of(cases[i], target).problem;
  });
  std::map<std::string, const ops::Case*> found;
  for (size_t i = 0; i < cases.size(); ++i) found.try_emplace(problems[i], &cases[i]);
  return found;
}

Tuning tune(const ModelPointer& model, const TuneOptions& options) {
  const std::optional<ir::Target>& target = model->device->info().target;
  if (!target) fail("the CPU has no kernels to tune: give a GPU as the device");
  StepTimer timer(model);
  const std::map<std::string, int> launches = launches_by_problem(timer.stepper());
  const std::map<std::string, const ops::Case*> cases = cases_by_problem(*target);

  Tuning tuning;
  int64_t done = 0;
  for (const auto& [problem, count] : launches) {
    if (const auto found = cases.find(problem); found != cases.end()) {
      tuning.problems.push_back(
          {problem, count, try_candidates(*found->second, *model->device, options.candidates)});
    }
    if (model->progress) model->progress("Trying kernels", ++done, std::ssize(launches));
  }
  hold_finals(timer, options.steps, tuning);
  return tuning;
}

}  // namespace quark::engine
