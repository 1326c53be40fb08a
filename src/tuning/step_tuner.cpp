#include "tuning/step_tuner.h"

#include <algorithm>

namespace quark::tuning {
namespace {

constexpr int kFinalists = 3;
/// Shares of a step's time. Less is lost in the noise of timing one.
constexpr double kLeastGain = 0.002;
constexpr double kLeastFinalShare = 0.02;

const Trial& default_of(const TunedProblem& tuned) {
  return *std::ranges::find(tuned.trials, 0, &Trial::estimated_rank);
}

/// Neighbouring kernels overlap and share the caches, so the winner alone may not win in a step.
void hold_finals(const std::function<double(const Choices&)>& step_ms, Tuning& tuning) {
  Choices defaults;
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
      Choices changed = tuning.choices;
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

Choices Tuning::departures() const {
  Choices kept = choices;
  for (const TunedProblem& tuned : problems) {
    if (kept.at(tuned.problem) == default_of(tuned).configuration) kept[tuned.problem].clear();
  }
  return kept;
}

Tuning tune(const Step& step, const Progress& progress) {
  Tuning tuning;
  int64_t done = 0;
  for (const auto& [problem, count] : step.launches) {
    if (std::vector<Trial> trials = step.try_alone(problem); !trials.empty())
      tuning.problems.push_back({problem, count, std::move(trials)});
    if (progress) progress("Trying kernels", ++done, std::ssize(step.launches));
  }
  hold_finals(step.milliseconds, tuning);
  return tuning;
}

}  // namespace quark::tuning
