#include "ops/checked_device.h"

#include <array>

#include "core/check.h"
#include "core/parallel.h"
#include "ops/cases/compare.h"
#include "tuning/cache.h"

namespace quark::ops {
namespace {

constexpr const char* kQuestion = "block-scaled MMAs and TMA";
constexpr const char* kRight = "right";
constexpr const char* kBegunOnce = "begun";

/// Between them they have each block-scaled instruction, and each way in which a GEMM uses TMA.
constexpr std::array kCases = {"gemm/fp8_start",
                               "gemm/fp8_ragged_end",
                               "gemm/int8_end",
                               "gemm/several_turns",
                               "qkv/fp8",
                               "attention/fp8_ragged",
                               "attention/int8_fp8_ragged",
                               "nvfp4_linear/both_packed"};

/// Names the first case that is wrong, or is `kRight`.
std::string run_cases(Device& device) {
  std::vector<std::string> faults(kCases.size());
  parallel_for(std::ssize(kCases), [&](int64_t i) {
    if (!Reference(find_case(kCases.at(i))).compare(device).passed())
      faults[i] = fmt::format("{} was wrong", kCases.at(i));
  });
  std::erase(faults, "");
  return faults.empty() ? kRight : faults.front();
}

std::string verdict_on(Device& device, bool doubts_a_failure, const Notify& notify) {
  tuning::Answers answers(device.info());
  if (answers.find(kQuestion) == kRight) return kRight;
  answers.begin_trial(notify);
  std::string verdict = answers.find(kQuestion);
  if (verdict == kRight || !(verdict.empty() || verdict == kBegunOnce || doubts_a_failure))
    return verdict;
  // A kernel that hangs takes the process with it, and so does Ctrl-C. Twice is taken for a hang.
  answers.keep(kQuestion, verdict.empty() ? kBegunOnce : "it did not finish");
  try {
    verdict = run_cases(device);
  } catch (const OutOfMemoryError&) {
    answers.keep(kQuestion, verdict);
    throw;
  } catch (const DeviceError& error) {
    verdict = error.what();
  }
  answers.keep(kQuestion, verdict);
  return verdict;
}

}  // namespace

std::shared_ptr<Device> open_checked_device(std::string_view id, std::string_view target,
                                            const Notify& notify) {
  std::shared_ptr<Device> device = open_device(id, target);
  const DeviceInfo& info = device->info();
  if (!info.is_gpu() || !info.target || !info.target->has(ir::Capability::kBlockScaledMma))
    return device;
  const std::string verdict = verdict_on(*device, !target.empty(), notify);
  if (verdict == kRight) return device;

  const std::string name = info.target->name();
  const std::string plain = name.substr(0, name.size() - 1);
  const std::string problem =
      fmt::format("the kernels for {} failed their check on this card: {}", name, verdict);
  require<DeviceError>(target.empty(), "{}. Use the target {}", problem, plain);
  if (notify) {
    notify(fmt::format("{}. Those for {} take their place. To check again, ask for the target {}",
                       problem, plain, name));
  }
  return open_device(info.id, plain);
}

}  // namespace quark::ops
