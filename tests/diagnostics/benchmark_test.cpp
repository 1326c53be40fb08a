#include "diagnostics/benchmark.h"

#include <set>

#include "diagnostics/kernel_listing.h"
#include "engine/fixtures.h"
#include "engine/step_timer.h"

namespace quark::diagnostics {
namespace {

using namespace engine;
using test::Place;

ModelPointer tiny_model(const Place& place) {
  return load_synthetic_model(io::read_config(test::golden_case("tiny") / "config.yaml"), 1,
                              place.options(), test::kNarrowAutoencoder);
}

TEST(Benchmark, TimesAStepAndItsParts) {
  const BenchmarkResult result = run_benchmark({.worlds = 2, .steps = 2}, tiny_model({"cpu"}));
  EXPECT_GT(result.dit_ms, 0);
  EXPECT_GT(result.vae_ms, 0);
  EXPECT_GT(result.latency_ms, 0);
  EXPECT_GE(result.p99_ms, result.step_ms);
  EXPECT_DOUBLE_EQ(result.fps * result.step_ms, 4000);
  EXPECT_REFUSED(run_benchmark({.worlds = 0}, ModelOptions()), "number of worlds");
}

TEST(Benchmark, RunsInEveryMode) {
  for (const char* quant : {"fp8", "int8", "int8,accumulate=f16"}) {
    const ModelPointer model = tiny_model({"sim", "sm_89", quant});
    StepTimer timer(model);
    EXPECT_GT(timer.time(kStep, 1).median_ms, 0) << quant;
    EXPECT_EQ(model->info.quant, quant);
  }
}

TEST(Benchmark, ProfilesEveryLaunchOfAStep) {
  const ModelPointer model =
      load_synthetic_model(io::read_config(test::golden_case("odd-narrow") / "config.yaml"), 1,
                           {.device = "sim"}, test::kNarrowAutoencoder);
  StepTimer timer(model);
  timer.time(kStep, 1);
  Recording step(model->device);
  timer.stepper().record(step, kStep, 1);
  int64_t launches = 0;
  for (const KernelTime& kernel : profile_step(timer.stepper(), 1)) {
    launches += kernel.launches;
    EXPECT_GT(kernel.seconds * kernel.work.bytes, 0) << kernel.label;
    if (kernel.label == "gemm 15x288x96") {
      EXPECT_DOUBLE_EQ(kernel.work.flops, 2.0 * 15 * 288 * 96);
    }
  }
  EXPECT_EQ(launches, std::ssize(step.commands()));
  EXPECT_REFUSED(run_benchmark({.kernels = true}, model), "only be timed on a GPU");
}

TEST(KernelListing, GivesEachKernelOnceUnderItsOwnName) {
  const std::vector<KernelText> kernels =
      list_kernels("360p", KernelFormat::kPtx, {.target = "sm_80"});
  std::set<std::string> names;
  std::set<std::string> texts;
  for (const KernelText& kernel : kernels) {
    EXPECT_TRUE(kernel.file_name.ends_with(".ptx") && names.insert(kernel.file_name).second)
        << kernel.file_name;
    EXPECT_TRUE(texts.insert(kernel.text).second) << kernel.file_name;
    EXPECT_NE(kernel.text.find(".target sm_80"), std::string::npos) << kernel.file_name;
  }
  EXPECT_GT(kernels.size(), 20U);
}

}  // namespace
}  // namespace quark::diagnostics
