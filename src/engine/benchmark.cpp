#include "engine/benchmark.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <numbers>
#include <vector>

#include "core/check.h"
#include "core/convert.h"
#include "engine/presets.h"
#include "engine/stepper.h"
#include "engine/synthetic_checkpoint.h"

namespace quark::engine {
namespace {

constexpr uint64_t kSeed = 1;
constexpr int kGpuSteps = 200;
constexpr int kHostSteps = 3;

/// The nearest-rank quantile.
double quantile(std::vector<double> samples, double share) {
  std::ranges::sort(samples);
  return samples[static_cast<size_t>(std::ceil(share * static_cast<double>(samples.size()))) - 1];
}

class Timer {
 public:
  Timer(const ModelPointer& model, int worlds)
      : progress_(model->progress), stepper_(model, worlds), states_(worlds), controls_(worlds) {
    const io::Config& config = model->config();
    fill_cache(stepper_);
    for (int slot = 0; slot < worlds; ++slot) {
      WorldState& state = states_[slot];
      state = {.slot = slot, .seed = kSeed + slot};
      stepper_.reset(state);
      state.frame = std::max(config.local_window, config.global_window) + slot;
      worlds_.push_back(&state);
    }
  }

  /// In milliseconds, after a tenth as many to warm up.
  std::vector<double> time(std::string_view task, Program program, int steps) {
    using Clock = std::chrono::steady_clock;
    stepper_.prepare(program, static_cast<int>(worlds_.size()));
    const int warm_ups = ceil_div(steps, 10);
    std::vector<double> samples;
    for (int step = 0; step < warm_ups + steps; ++step) {
      const Clock::time_point start = Clock::now();
      stepper_.run(program, worlds_, controls_);
      stepper_.stream().synchronize();
      const std::chrono::duration<double, std::milli> elapsed = Clock::now() - start;
      if (step >= warm_ups) samples.push_back(elapsed.count());
      if (progress_) progress_(task, step + 1, warm_ups + steps);
    }
    return samples;
  }

  /// A step that computes NaNs may well be faster than one that works.
  void check_latents() {
    for (int row = 0; row < std::ssize(worlds_); ++row) {
      const auto is_finite = [](float value) { return std::isfinite(value); };
      require<DeviceError>(std::ranges::all_of(stepper_.latent(row).values, is_finite),
                           "the timed steps gave values that are not finite: run 'quark check'");
    }
  }

 private:
  Progress progress_;
  Stepper stepper_;
  std::vector<WorldState> states_;
  std::vector<WorldState*> worlds_;
  std::vector<Control> controls_;
};

void check_options(const BenchmarkOptions& benchmark) {
  checked_world_count(benchmark.worlds);
  require(benchmark.steps >= 0, "cannot time {} steps", benchmark.steps);
}

}  // namespace

void fill_cache(Stepper& stepper) {
  const std::vector<waypoint::LayerCache>& cache = stepper.workspace().cache;
  const Tensor first = cache.front().keys.select(0, 0);
  // Of unit variance, as real keys are: a GPU draws less power on zeros, and then clocks higher.
  const std::vector<float> values =
      synthetic_values("cache", kSeed, first.element_count(), std::numbers::sqrt3_v<float>);
  std::vector<std::byte> page(first.span_bytes());
  convert_elements(values.data(), DType::kF32, page.data(), first.dtype(), std::ssize(values));
  for (const waypoint::LayerCache& layer : cache) {
    for (int64_t index = 0; index < layer.keys.extent(0); ++index) {
      stepper.stream().upload(layer.keys.select(0, index), page);
      stepper.stream().upload(layer.values.select(0, index), page);
    }
  }
}

BenchmarkResult run_benchmark(const BenchmarkOptions& benchmark, const ModelPointer& model) {
  check_options(benchmark);
  const bool is_gpu = model->device->info().memory_bytes > 0;
  const int usual_steps = is_gpu ? kGpuSteps : kHostSteps;
  const int steps = benchmark.steps > 0 ? benchmark.steps : usual_steps;
  const int part_steps = ceil_div(steps, 4);

  Timer timer(model, benchmark.worlds);
  const std::vector<double> whole = timer.time("Timing steps", kStep, steps);
  timer.check_latents();
  const double step_ms = quantile(whole, 0.5);
  return {
      .device = model->info.device_name,
      .step_ms = step_ms,
      .p99_ms = quantile(whole, 0.99),
      .dit_ms = quantile(timer.time("Timing the transformer", kGenerateLatent, part_steps), 0.5),
      .vae_ms = quantile(timer.time("Timing the decoder", kDecodeLatent, part_steps), 0.5),
      .fps = kFramesPerStep * 1000 / step_ms,
      .gpu_bytes = is_gpu ? model->device->allocated_bytes() : 0};
}

BenchmarkResult run_benchmark(const BenchmarkOptions& benchmark, const ModelOptions& options) {
  check_options(benchmark);
  return run_benchmark(benchmark,
                       load_synthetic_model(preset_config(benchmark.preset), kSeed, options));
}

}  // namespace quark::engine
