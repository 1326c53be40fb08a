#include "diagnostics/benchmark.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <set>

#include "diagnostics/kernel_listing.h"
#include "engine/fixtures.h"
#include "engine/step_timer.h"

namespace quark::diagnostics {
namespace {

using namespace engine;
using test::Place;

ModelPointer tiny_model(const Place& place) {
  io::Config config = io::read_config(test::golden_case("tiny") / "config.yaml");
  config.n_layers = 2;
  config.scheduler_sigmas = {1, 0.5, 0};
  return load_synthetic_model(config, 1, place.options(), test::kNarrowAutoencoder);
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

class Tracing : public testing::TestWithParam<Place> {};
INSTANTIATE_TEST_SUITE_P(, Tracing,
                         testing::Values(Place{"sim", "sm_90a"}, Place{"sim", "sm_86"},
                                         Place{"cuda"}),
                         [](const auto& each) { return each.param.name(); });

TEST_P(Tracing, ShowsEachBlocksPhasesAndChangesNoResult) {
  SKIP_WITHOUT(GetParam().device);
  const ModelPointer model = tiny_model(GetParam());
  StepTimer timer(model);
  Stepper& stepper = timer.stepper();
  constexpr Program kDenoise = {.noise = true, .denoise = true};
  WorldState world;
  stepper.run(kDenoise, world);
  const Latent plain = stepper.latent(0);
  stepper.set_latent({.values = std::vector<float>(plain.values.size())});
  Recording step(model->device);
  stepper.record(step, kDenoise, 1);
  const Trace traced = trace(stepper.stream(), step, 1);
  EXPECT_EQ(stepper.latent(0).values, plain.values);

  size_t blocks = 0;
  for (const Command& command : step.commands()) {
    const auto [x, y, z] = std::get<Launch>(command).kernel->geometry.blocks;
    blocks += size_t{1} * x * y * z;
  }
  EXPECT_EQ(traced.blocks.size(), blocks);
  for (const TracedBlock& block : traced.blocks) {
    const std::string& label = traced.labels.at(block.launch);
    std::vector<ir::Phase> phases;
    for (const TracedPhase& phase : block.phases) {
      ASSERT_LE(phase.begin, phase.end) << label;
      phases.push_back(phase.phase);
    }
    if (!label.starts_with("gemm") && !label.starts_with("attention")) continue;
    using enum ir::Phase;
    ASSERT_GE(phases.size(), 3) << label;
    ASSERT_EQ(phases.front(), kSetUp) << label;
    ASSERT_THAT(std::span(phases).last(2), testing::ElementsAre(kMainLoop, kEpilogue)) << label;
  }
}

TEST(ChromeTrace, PutsBlocksThatShareAMultiprocessorOnTracksOfTheirOwn) {
  const auto block = [](int launch, int64_t begin, int64_t end) {
    return TracedBlock{launch, 0, 7, {{ir::Phase::kWork, begin, end}}};
  };
  const nlohmann::json json = nlohmann::json::parse(to_chrome_trace(
      {{"a \"b\"", "c", "d"}, {block(0, 0, 1500), block(1, 1000, 3000), block(2, 2000, 2500)}}));
  std::map<std::string, nlohmann::json> blocks;
  for (const nlohmann::json& event : json.at("traceEvents")) {
    if (event.value("cat", "") == "block") blocks[event.at("name")] = event;
  }
  EXPECT_EQ(blocks.at("a \"b\"").at("dur"), 1.5);
  EXPECT_NE(blocks.at("c").at("tid"), blocks.at("d").at("tid"));
  EXPECT_EQ(blocks.at("a \"b\"").at("tid"), blocks.at("d").at("tid"));
  EXPECT_REFUSED(run_benchmark({.trace = true}, tiny_model({"cpu"})), "can be traced");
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
