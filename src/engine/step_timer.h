#pragma once

#include <string_view>
#include <vector>

#include "engine/stepper.h"

namespace quark::engine {

/// Puts random keys and values in every page, so that a world can begin at any frame.
void fill_cache(Stepper& stepper);

struct StepTimes {
  double median_ms = 0;
  double p99_ms = 0;
};

/// A batch of worlds whose caches are full, to time as often as is wanted.
class StepTimer {
 public:
  explicit StepTimer(const ModelPointer& model, int worlds = 1);

  /// Times `steps` runs of a program, after a tenth as many to warm up. Each waits for its result
  /// on the device. The graph is recorded anew, on this thread, so it has the kernels that the ops
  /// would choose now. Throws a `DeviceError` if the latents are not finite.
  StepTimes time(Program program, int steps, std::string_view task = "Timing steps");

 private:
  void check_latents();

  Progress progress_;
  Stepper stepper_;
  std::vector<WorldState> states_;
};

}  // namespace quark::engine
