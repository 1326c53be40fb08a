// Times the configurations of each op's kernels: first alone, and then the best of them in a step.
#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <map>
#include <string>
#include <vector>

#include "core/check.h"
#include "core/parallel.h"
#include "engine/presets.h"
#include "engine/step_timer.h"
#include "engine/synthetic_checkpoint.h"
#include "ops/cases/compare.h"
#include "ops/cases/timing.h"
#include "ops/search_space.h"
#include "runtime/device.h"

namespace quark {
namespace {

struct Options {
  std::vector<std::string> cases;
  std::string target;
  std::string preset;
  size_t candidates = 48;
  size_t finalists = 6;
};

/// Configurations by problem.
using Choices = std::map<std::string, std::string>;
using Finalists = std::map<std::string, std::vector<std::string>>;

ops::Launcher configured(const ops::Case& swept, const std::string& configuration) {
  return [&swept, configuration](Queue& queue, const std::any& op) {
    const ops::Chooser chooser([&](const ops::SearchSpace& space) { space.apply(configuration); });
    swept.launch(queue, op);
  };
}

/// Finds the case's problem and its most promising configurations, and compiles those together.
std::pair<std::string, std::vector<std::string>> prepare(const ops::Case& swept, Device& device,
                                                         size_t most) {
  const std::unique_ptr<Stream> stream = device.create_stream();
  ops::Operands operands(*stream, 1);
  const std::any op = swept.build(operands);
  std::string problem;
  std::vector<std::string> candidates;
  {
    const ops::Chooser observer([&](const ops::SearchSpace& space) {
      problem = space.problem;
      candidates = space.candidates();
    });
    Recording unused(device.shared_from_this());
    swept.launch(unused, op);
  }
  candidates.resize(std::min(most, candidates.size()));
  parallel_for(std::ssize(candidates), [&](int64_t i) {
    Recording recording(device.shared_from_this());
    configured(swept, candidates[i])(recording, op);
    device.instantiate(recording, {});
  });
  return {problem, candidates};
}

/// Prints every time, and adds the fastest configurations that are also right to `finalists`.
void sweep_case(const ops::Case& swept, Device& device, const Options& options,
                Finalists& finalists) {
  const auto [problem, candidates] = prepare(swept, device, options.candidates);
  ops::CaseTimer timer(swept, device);
  std::multimap<double, size_t> by_time;
  for (size_t rank = 0; rank < candidates.size(); ++rank) {
    by_time.emplace(timer.time(configured(swept, candidates[rank])).microseconds, rank);
  }

  fmt::print("{} ({})\n", swept.name, problem);
  const ops::Reference reference(swept);
  std::vector<std::string> best;
  for (const auto& [microseconds, rank] : by_time) {
    fmt::print("  {:8.2f} us  estimated #{:<3} {}\n", microseconds, rank + 1, candidates[rank]);
    if (best.size() == options.finalists) continue;
    const ops::Comparison comparison =
        reference.compare(device, configured(swept, candidates[rank]));
    require<KernelError>(comparison.passed(), "{} is wrong as '{}': {}", swept.name,
                         candidates[rank], comparison.report());
    best.push_back(candidates[rank]);
  }
  finalists.try_emplace(problem, best);
  std::fflush(stdout);
}

/// Neighbouring kernels overlap and share the caches, so the winner alone may not win in a step.
void sweep_step(const Finalists& finalists, const Options& options) {
  const auto model = engine::load_synthetic_model(engine::preset_config(options.preset), 1,
                                                  {.device = "cuda", .target = options.target});
  Choices choices;
  const ops::Chooser chooser([&](const ops::SearchSpace& space) {
    if (choices.contains(space.problem)) space.apply(choices[space.problem]);
  });
  engine::StepTimer timer(model);
  const auto step_ms = [&] { return timer.time(engine::kStep, 15).median_ms; };

  fmt::print("{} step as shipped: {:.3f} ms\n", options.preset, step_ms());
  for (const auto& [problem, configurations] : finalists) choices[problem] = configurations.at(0);
  for (const auto& [problem, configurations] : finalists) {
    std::multimap<double, std::string> by_time;
    for (const std::string& configuration : configurations) {
      choices[problem] = configuration;
      by_time.emplace(step_ms(), configuration);
    }
    choices[problem] = by_time.begin()->second;
    fmt::print("{} in a step\n", problem);
    for (const auto& [ms, configuration] : by_time)
      fmt::print("  {:8.3f} ms  {}\n", ms, configuration);
    std::fflush(stdout);
  }
}

void run(const Options& options) {
  const auto device = open_device("cuda", options.target);
  fmt::print("{}\n", device->info().name);
  Finalists finalists;
  for (const std::string& name : options.cases) {
    sweep_case(ops::find_case(name), *device, options, finalists);
  }
  if (!options.preset.empty()) sweep_step(finalists, options);
}

}  // namespace
}  // namespace quark

int main(int argc, char** argv) try {
  quark::Options options;
  CLI::App app("Times the configurations of quark's kernels on a GPU.");
  app.add_option("cases", options.cases, "As kernel_bench --list names them")->required();
  app.add_option("--target", options.target, "Use an older target's kernels, such as sm_80");
  app.add_option("--candidates", options.candidates, "How many to time for each case");
  app.add_option("--finalists", options.finalists, "How many of the fastest to check")
      ->check(CLI::PositiveNumber);
  app.add_option("--step", options.preset, "Then time the finalists in a step: 360p or 720p");
  CLI11_PARSE(app, argc, argv);
  quark::run(options);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "kernel_sweep: %s\n", error.what());
  return 2;
}
