// Times each op's production cases on one device.

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <string>
#include <vector>

#include "core/check.h"
#include "ops/cases/compare.h"
#include "ops/cases/trials.h"
#include "runtime/device.h"

namespace {

using quark::ops::Case;

struct Options {
  std::vector<std::string> filters;
  std::string device = "auto";
  std::string target;
  bool check = false;
  bool list = false;
  int candidates = 0;
};

bool is_chosen(const Case& candidate, const std::vector<std::string>& filters) {
  const auto matches = [&](const std::string& filter) {
    return candidate.name.find(filter) != std::string::npos;
  };
  return candidate.size == quark::ops::CaseSize::kProduction &&
         (filters.empty() || std::ranges::any_of(filters, matches));
}

/// Prints a row. False if the results were checked, and are wrong.
bool time_case(const Case& timed, quark::Device& device, bool check) {
  if (check) {
    const quark::ops::Comparison comparison = quark::ops::Reference(timed).compare(device);
    if (!comparison.passed()) {
      fmt::print("{:<36} is wrong:\n{}", timed.name, comparison.report());
      return false;
    }
  }
  const quark::ops::Timing timing = quark::ops::CaseTimer(timed, device).time();
  fmt::print("{:<36} {:>12.2f} {:>9.3f} {:>9.1f}\n", timed.name, timing.microseconds,
             timing.teraflops, timing.gigabytes);
  return true;
}

void sweep_case(const Case& swept, quark::Device& device, int candidates) {
  for (const auto& trial : quark::ops::try_candidates(swept, device, candidates)) {
    fmt::print("  {:8.2f} us  estimated #{:<3} {}\n", trial.microseconds, trial.estimated_rank + 1,
               trial.configuration);
  }
}

int run(const Options& options) {
  std::vector<Case> cases = quark::ops::all_cases();
  std::erase_if(cases,
                [&](const Case& candidate) { return !is_chosen(candidate, options.filters); });
  quark::require(!cases.empty(), "no production case matches: --list alone shows them all");
  if (options.list) {
    for (const Case& listed : cases) fmt::print("{}\n", listed.name);
    return 0;
  }

  const auto device = quark::open_device(options.device, options.target);
  const quark::DeviceInfo& info = device->info();
  fmt::print("{}{}\n", info.name, info.target ? ", " + info.target->name() : "");
  fmt::print("{:<36} {:>12} {:>9} {:>9}\n", "case", "microseconds", "TFLOP/s", "GB/s");
  bool all_right = true;
  for (const Case& timed : cases) {
    if (info.target && !timed.runs_on(*info.target)) continue;
    try {
      all_right &= time_case(timed, *device, options.check);
      if (options.candidates > 0) sweep_case(timed, *device, options.candidates);
    } catch (const quark::Error& error) {
      fmt::print("{:<36} failed: {}\n", timed.name, error.what());
      all_right = false;
    }
    std::fflush(stdout);
  }
  return all_right ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) try {
  Options options;
  CLI::App app("Times quark's kernels at the shapes that Waypoint-1.5 gives them.");
  app.add_option("filters", options.filters, "Time the cases whose names contain any of these");
  app.add_option("--device", options.device, "auto, cpu or cuda[:N]");
  app.add_option("--target", options.target, "Use an older target's kernels, such as sm_80");
  app.add_flag("--check", options.check, "Compare each case with the CPU first");
  app.add_option("--sweep", options.candidates, "Also check and time so many configurations");
  app.add_flag("--list", options.list, "Print the cases' names and stop");
  CLI11_PARSE(app, argc, argv);
  return run(options);
} catch (const std::exception& error) {
  std::fprintf(stderr, "kernel_bench: %s\n", error.what());
  return 2;
}
