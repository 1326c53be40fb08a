#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "quark/engine/model.h"

namespace quark::diagnostics {

struct GoldenResult {
  std::string name;     // "latent.1"
  std::string measure;  // "relative error", "worst pixel" or "mean pixel error"
  double error = 0;
  double tolerance = 0;

  bool passed() const { return error <= tolerance; }  // Not if the error is NaN.
};

struct GoldenReport {
  std::string device;  // For people.
  std::vector<GoldenResult> results;
};

/// Plays a transformer's or an autoencoder's golden case, on weights made in memory. The progress
/// in `options` also hears of the frames played.
GoldenReport play_golden_case(const std::filesystem::path& folder, const ModelOptions& options);

}  // namespace quark::diagnostics
