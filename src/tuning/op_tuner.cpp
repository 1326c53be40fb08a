#include "tuning/op_tuner.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/check.h"
#include "core/parallel.h"
#include "runtime/device.h"
#include "runtime/transfer.h"
#include "tuning/step_tuner.h"
#include "tuning/timing.h"

namespace quark::tuning {
namespace {

/// A candidate must beat the default by more than the noise of timing.
constexpr double kLeastGain = 0.02;

/// Can put tensors back as they were.
class Backup {
 public:
  Backup(Stream& stream, std::span<const Tensor> tensors) : stream_(stream) {
    for (const Tensor& tensor : tensors) {
      const Tensor bytes = tensor.spanned_bytes();
      copies_.emplace_back(bytes, Tensor::empty(stream.device(), DType::kU8, bytes.shape()));
      stream.copy(copies_.back().second, bytes);
    }
  }

  void restore() const {
    for (const auto& [tensor, copy] : copies_) stream_.copy(tensor, copy);
  }

 private:
  Stream& stream_;
  std::vector<std::pair<Tensor, Tensor>> copies_;
};

/// But for rounding. What is not finite in `expected` may be memory that the op leaves alone.
bool agrees(const std::vector<float>& found, const std::vector<float>& expected, DType dtype) {
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    if (!std::isfinite(expected[i])) continue;
    error += std::pow(double{found[i]} - expected[i], 2);
    size += std::pow(expected[i], 2);
  }
  return std::sqrt(error) <= (dtype == DType::kE4m3 ? 5e-2 : 1e-2) * std::sqrt(size);
}

using Submit = std::function<void(Queue&)>;

std::vector<Command> record(Device& device, const Submit& submit, const Chooser::Function& choose) {
  const Chooser chooser(choose);
  Recording recording(device.shared_from_this());
  submit(recording);
  return recording.commands();
}

/// The best candidate for one of the op's kernels, or nothing if that is the first.
std::string fastest(Stream& stream, const Submit& submit, std::span<const Tensor> outputs,
                    const std::string& problem, std::vector<std::string> candidates) {
  candidates.resize(std::min<size_t>(candidates.size(), TuneOptions().candidates));

  std::vector<std::vector<Command>> kernels(candidates.size());
  parallel_for(std::ssize(candidates), [&](int64_t i) {
    try {
      kernels[i] = record(stream.device(), submit, [&](const SearchSpace& space) {
        if (lone_problem(space) == problem) space.apply(candidates[i]);
      });
    } catch (const KernelError&) {  // A user's choice may take more than this card has.
      if (i == 0) throw;
    }
    Recording compiled(stream.device().shared_from_this());
    for (const Command& command : kernels[i]) compiled.submit(command);
    stream.device().instantiate(compiled, {});
  });

  const Backup backup(stream, outputs);
  std::vector<std::vector<float>> expected;
  std::vector<double> seconds;
  for (size_t i = 0; i < candidates.size(); ++i) {
    if (kernels[i].empty()) {
      seconds.push_back(std::numeric_limits<double>::infinity());
      continue;
    }
    for (const Command& command : kernels[i]) stream.submit(command);
    bool is_right = true;
    for (size_t j = 0; j < outputs.size(); ++j) {
      const std::vector<float> found = download_floats(stream, outputs[j]);
      if (i == 0) expected.push_back(found);
      is_right = is_right && agrees(found, expected[j], outputs[j].dtype());
    }
    if (is_right)
      seconds.push_back(seconds_per_command(stream, kernels[i]) *
                        static_cast<double>(kernels[i].size()));
    backup.restore();
    require<KernelError>(is_right, "{} is wrong as '{}'", problem, candidates[i]);
  }
  const auto best = std::ranges::min_element(seconds);
  const bool wins = *best < seconds.front() * (1 - kLeastGain);
  return wins ? candidates[best - seconds.begin()] : "";
}

}  // namespace

std::string lone_problem(const SearchSpace& space) { return "lone " + space.problem; }

Choices tune_op(Stream& stream, const Submit& submit, std::span<const Tensor> outputs) {
  std::map<std::string, std::vector<std::string>> offers;
  record(stream.device(), submit,
         [&](const SearchSpace& space) { offers[lone_problem(space)] = space.candidates(); });
  Choices choices;
  for (const auto& [problem, candidates] : offers)
    choices[problem] = fastest(stream, submit, outputs, problem, candidates);
  return choices;
}

}  // namespace quark::tuning
