// The search for the fastest configurations of a step's kernels on one card.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/loaded_model.h"
#include "engine/stepper.h"
#include "ops/cases/case.h"

namespace quark::engine {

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

/// Times a case's candidates, the fastest first. Each is checked against the host form before, and
/// one that is wrong is a `KernelError`.
std::vector<Trial> try_candidates(const ops::Case& tried, Device& device, int candidates);

struct TunedProblem {
  std::string problem;
  int launches = 0;  // In a step.
  std::vector<Trial> trials;
};

struct Tuning {
  double default_ms = 0;  // Of a step.
  double tuned_ms = 0;
  std::vector<TunedProblem> problems;
  ops::Choices choices;

  /// The choices to keep. Those that are the default are empty: a later release may have a better.
  ops::Choices departures() const;
};

std::map<std::string, int> launches_by_problem(const Stepper& stepper);
/// The first case of each problem.
std::map<std::string, const ops::Case*> cases_by_problem(const ir::Target& target);

/// Tunes those problems of one world's step that some op's case has.
Tuning tune(const ModelPointer& model, const TuneOptions& options);

}  // namespace quark::engine
