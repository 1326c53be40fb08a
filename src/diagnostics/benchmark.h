#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "diagnostics/kernel_profile.h"
#include "diagnostics/trace.h"
#include "quark/engine/model.h"

namespace quark::diagnostics {

struct BenchmarkOptions {
  std::string preset = "360p";  // Or "720p".
  int worlds = 1;
  int steps = 0;  // How many to time. 0 picks a count that suits the device.
  std::optional<int> warm_up_seconds;
  bool kernels = false;
  bool trace = false;
};

struct BenchmarkResult {
  ModelInfo model;
  double step_ms = 0;  // The median, from the controls on the host to the pixels on the device.
  double p99_ms = 0;
  double dit_ms = 0;  // The transformer and the decoder, each timed by itself.
  double vae_ms = 0;
  double fps = 0;  // Pictures a second, for one world.
  size_t gpu_bytes = 0;
  double latency_ms = 0;  // As `step_ms`, at the model's frame rate and under `Schedule::kLatency`.
  /// How many worlds would keep the model's frame rate, if time grew in proportion from this batch.
  int real_time_worlds = 0;

  std::vector<KernelTime> kernels;  // These three only if asked for.
  CardLimits limits;
  Trace trace;
};

/// Times whole steps with a full cache, on synthetic weights. Each step waits for its pixels.
BenchmarkResult run_benchmark(const BenchmarkOptions& benchmark, const ModelOptions& options);
/// Likewise, for any model. The preset is ignored.
BenchmarkResult run_benchmark(const BenchmarkOptions& benchmark,
                              const std::shared_ptr<const engine::LoadedModel>& model);

}  // namespace quark::diagnostics
