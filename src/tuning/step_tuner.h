// The search for the fastest configurations of a step's kernels on one card.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "quark/core/progress.h"
#include "tuning/search_space.h"

namespace quark::tuning {

struct TuneOptions {
  int candidates = 24;  // For each problem: so many of those that are estimated to be fastest.
  int steps = 100;      // To time each finalist in. Under a power limit, short bursts mislead.
};

struct Trial {
  std::string configuration;
  int estimated_rank = 0;  // From 0, which is the default.
  double microseconds = 0;
  double step_ms = 0;  // 0 unless it was a finalist.
};

struct TunedProblem {
  std::string problem;
  int launches = 0;  // In a step.
  std::vector<Trial> trials;
};

struct Tuning {
  double default_ms = 0;  // Of a step.
  double tuned_ms = 0;
  std::vector<TunedProblem> problems;
  Choices choices;

  /// The choices to keep. Those that are the default are empty: a later release may have a better.
  Choices departures() const;
};

/// What is tuned.
struct Step {
  std::map<std::string, int> launches;  // By problem.
  /// Times a problem's candidates by themselves, the fastest first. None if it cannot.
  std::function<std::vector<Trial>(const std::string& problem)> try_alone;
  /// Times the whole step.
  std::function<double(const Choices&)> milliseconds;
};

Tuning tune(const Step& step, const Progress& progress);

}  // namespace quark::tuning
