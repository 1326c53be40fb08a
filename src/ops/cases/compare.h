// Judging a device's results for a case against the host form's.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ops/cases/case.h"

namespace quark::ops {

struct OutputError {
  std::string name;
  double relative_l2 = 0;
  double allowed_l2 = 0;

  /// The element whose error is the largest share of what it is allowed. Indices count in memory
  /// from the start of the output's buffer.
  int64_t worst_index = 0;
  double worst_share = 0;
  float worst_value = 0;
  float worst_expected = 0;

  /// Writes where the host form makes none: in a guard band, between rows, or on another page.
  int64_t stray_writes = 0;
  int64_t first_stray_index = 0;

  bool passed() const { return relative_l2 <= allowed_l2 && worst_share <= 1 && stray_writes == 0; }
};

struct Comparison {
  std::vector<OutputError> outputs;

  bool passed() const;
  /// A line for each output.
  std::string report() const;
};

/// The host form's results for a case. Keep one to check many launchers against.
class Reference {
 public:
  explicit Reference(Case test_case, uint64_t seed = 1);

  /// Runs the case on `device`, through `launch` if there is one. A result may be off by the
  /// rounding to its type, and by the case's arithmetic error.
  Comparison compare(Device& device, const Launcher& launch = {}) const;

 private:
  Case case_;
  uint64_t seed_;
  std::vector<std::vector<float>> expected_;
};

}  // namespace quark::ops
