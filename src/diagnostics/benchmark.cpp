#include "diagnostics/benchmark.h"

#include "core/check.h"
#include "diagnostics/presets.h"
#include "engine/step_timer.h"
#include "models/synthetic_checkpoint.h"

namespace quark::diagnostics {
namespace {

constexpr int kGpuSteps = 200;
constexpr int kHostSteps = 3;

}  // namespace

BenchmarkResult run_benchmark(const BenchmarkOptions& benchmark,
                              const engine::ModelPointer& model) {
  const bool is_gpu = model->device->info().is_gpu();
  const int usual_steps = is_gpu ? kGpuSteps : kHostSteps;
  const int steps = benchmark.steps != 0 ? benchmark.steps : usual_steps;
  const int part_steps = ceil_div(steps, 4);
  const std::chrono::duration<double> period(1.0 * kFramesPerStep / model->info.frames_per_second);
  const std::optional<ir::Target>& target = model->device->info().target;
  require(!benchmark.trace || (target && !target->is_metal()),
          "only kernels for NVIDIA's GPUs can be traced, but the device is '{}'",
          model->info.device);
  require(is_gpu || !benchmark.kernels,
          "kernels can only be timed on a GPU, but the device is '{}'", model->info.device);

  engine::StepTimer timer(model, benchmark.worlds);
  timer.warm_up(
      benchmark.warm_up_seconds.value_or(is_gpu ? engine::StepTimer::kSettlingSeconds : 0));
  const engine::StepTimes whole = timer.time(engine::kStep, steps);
  BenchmarkResult result{
      .model = model->info,
      .step_ms = whole.median_ms,
      .p99_ms = whole.p99_ms,
      .dit_ms = timer.time(engine::kGenerateLatent, part_steps, "Timing the transformer").median_ms,
      .vae_ms = timer.time(engine::kDecodeLatent, part_steps, "Timing the decoder").median_ms,
      .fps = kFramesPerStep * 1000 / whole.median_ms,
      .gpu_bytes = is_gpu ? model->device->allocated_bytes() : 0,
      .latency_ms = timer.time_paced(ceil_div(steps, 10), period).median_ms,
      .real_time_worlds =
          static_cast<int>(benchmark.worlds * period.count() * 1000 / whole.median_ms)};
  if (benchmark.trace) {
    timer.time(engine::kStep, 1);  // Leaves a whole step's inputs on the device.
    Recording step(model->device);
    timer.stepper().record(step, engine::kStep, benchmark.worlds);
    result.trace = trace(timer.stepper().stream(), step, part_steps, model->progress);
  }
  if (benchmark.kernels) {
    result.kernels = profile_step(timer.stepper(), benchmark.worlds);
    result.limits = measure_limits(*model->device);
  }
  return result;
}

BenchmarkResult run_benchmark(const BenchmarkOptions& benchmark, const ModelOptions& options) {
  engine::checked_world_count(benchmark.worlds);
  return run_benchmark(benchmark, engine::load_synthetic_model(preset_config(benchmark.preset),
                                                               /*seed=*/1, options));
}

}  // namespace quark::diagnostics
