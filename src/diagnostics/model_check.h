// What `quark check --model` finds out.
#pragma once

#include <string>
#include <vector>

#include "engine/precision_trial.h"

namespace quark::diagnostics {

/// Rounding gives the demo a quarter of this, and a fault in a kernel gives far more.
inline constexpr double kBf16Limit = 0.05;

struct ModelReport {
  DeviceInfo device;
  std::string fingerprint;
  /// Of bf16 against the CPU's f32, in one pass, as `Measurement` defines an error.
  double bf16_error = 0;
  std::vector<engine::Measurement> modes;  // bf16 is the first.
  std::string fastest;  // Of those within the limit. Empty unless they were timed.

  bool is_bf16_right() const;
};

/// Measures each mode that the device has, and `options.quant`.
ModelReport check_model(const engine::ModelFiles& files, const engine::OpeningFrames& opening,
                        int steps, const ModelOptions& options);

}  // namespace quark::diagnostics
