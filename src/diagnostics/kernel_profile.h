// Where a step's time goes, and how near each kernel comes to what the card can do.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/stepper.h"

namespace quark::diagnostics {

/// What quark's own kernels reach on large, easy problems, in a second.
struct CardLimits {
  std::map<DType, double> flops;  // By `Work::operands`, for the types that the card has.
  double bytes = 0;               // Read and written.

  /// The time that `work` would take at these rates.
  double least_seconds(const Work& work) const;
};

CardLimits measure_limits(Device& device);

struct KernelTime {
  std::string label;
  int launches = 0;    // In a step.
  double seconds = 0;  // For one launch, as is `work`.
  Work work;
};

/// Times a step's kernels, the costliest first. Kernels overlap in a step, so the launches of each
/// label are timed by themselves, in their order and on their own tensors. That leaves the worlds'
/// memory meaningless.
std::vector<KernelTime> profile_step(const engine::Stepper& stepper, int worlds);

}  // namespace quark::diagnostics
