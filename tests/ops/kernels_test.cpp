// Every kernel against its op's host form. A test's name gives the device, the op and the case, as
// in `sim_sm_80/Kernel.MatchesHost/gemm_ragged_end`; `cuda` alone is the card's own target.
#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "ops/cases/compare.h"
#include "runtime/device.h"
#include "support/gpu.h"

namespace quark::ops {
namespace {

struct Trial {
  std::string device;
  std::string target;
  const Case* test_case;
};

std::ostream& operator<<(std::ostream& out, const Trial& trial) {
  return out << trial.test_case->name;
}

std::vector<Trial> trials(const std::string& device, const std::string& target) {
  std::vector<Trial> chosen;
  for (const Case& candidate : all_cases()) {
    if (device != "cuda" && candidate.size != CaseSize::kSmall) continue;
    if (target.empty() || candidate.runs_on(ir::Target::parse(target))) {
      chosen.push_back({device, target, &candidate});
    }
  }
  return chosen;
}

/// Compiling for Metal is slow, so by default each op gets only its first case.
std::vector<Trial> metal_trials(bool are_first) {
  std::set<std::string> seen;
  std::vector<Trial> chosen;
  for (const Trial& trial : trials("metal", "metal")) {
    const std::string& name = trial.test_case->name;
    if (seen.insert(name.substr(0, name.find('/'))).second == are_first) chosen.push_back(trial);
  }
  return chosen;
}

std::string name_of_trial(const testing::TestParamInfo<Trial>& info) {
  std::string name = info.param.test_case->name;
  std::ranges::replace(name, '/', '_');
  return name;
}

/// Opening a GPU takes far longer than a case does, so devices stay open until the process ends.
Device& device_for(const Trial& trial) {
  static auto& devices = *new std::map<std::string, std::shared_ptr<Device>>;
  std::shared_ptr<Device>& device = devices[trial.device + trial.target];
  if (!device) device = open_device(trial.device, trial.target);
  return *device;
}

using Kernel = testing::TestWithParam<Trial>;

TEST_P(Kernel, MatchesHost) {
  const Trial& trial = GetParam();
  SKIP_WITHOUT(trial.device);
  if (trial.device == "cuda" && !test::gpu_runs(trial.target)) GTEST_SKIP() << "the card is older";
  Device& device = device_for(trial);
  if (!trial.test_case->runs_on(device.info().target.value())) GTEST_SKIP() << "not on this card";
  const Comparison comparison = Reference(*trial.test_case).compare(device);
  EXPECT_TRUE(comparison.passed()) << comparison.report();
}

INSTANTIATE_TEST_SUITE_P(sim_sm_80, Kernel, testing::ValuesIn(trials("sim", "sm_80")),
                         name_of_trial);
INSTANTIATE_TEST_SUITE_P(sim_sm_86, Kernel, testing::ValuesIn(trials("sim", "sm_86")),
                         name_of_trial);
INSTANTIATE_TEST_SUITE_P(sim_sm_89, Kernel, testing::ValuesIn(trials("sim", "sm_89")),
                         name_of_trial);
INSTANTIATE_TEST_SUITE_P(sim_sm_120a, Kernel, testing::ValuesIn(trials("sim", "sm_120a")),
                         name_of_trial);
INSTANTIATE_TEST_SUITE_P(sim_sm_90a, Kernel, testing::ValuesIn(trials("sim", "sm_90a")),
                         name_of_trial);
INSTANTIATE_TEST_SUITE_P(sim_metal, Kernel, testing::ValuesIn(trials("sim", "metal")),
                         name_of_trial);
INSTANTIATE_TEST_SUITE_P(metal, Kernel, testing::ValuesIn(metal_trials(true)), name_of_trial);
INSTANTIATE_TEST_SUITE_P(DISABLED_metal, Kernel, testing::ValuesIn(metal_trials(false)),
                         name_of_trial);
INSTANTIATE_TEST_SUITE_P(cuda, Kernel, testing::ValuesIn(trials("cuda", "")), name_of_trial);
INSTANTIATE_TEST_SUITE_P(cuda_sm_89, Kernel, testing::ValuesIn(trials("cuda", "sm_89")),
                         name_of_trial);
INSTANTIATE_TEST_SUITE_P(cuda_sm_80, Kernel, testing::ValuesIn(trials("cuda", "sm_80")),
                         name_of_trial);

}  // namespace
}  // namespace quark::ops
