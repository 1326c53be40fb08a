// Timing a case, and trying the configurations of the problem that it poses.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "ops/cases/case.h"
#include "tuning/step_tuner.h"

namespace quark::ops {

struct Timing {
  double microseconds = 0;  // For one run of the op among many: the median.
  double teraflops = 0;     // For each second.
  double gigabytes = 0;     // Likewise.
};

/// Times a case as a model runs it: back to back in a graph, with activations that the launch
/// before left in the cache, and with weights and history that are not there. The exception is
/// weights of under about 2 MB, of which too many copies would be needed.
///
/// The operands are made once, so keep one of these to time many launchers.
class CaseTimer {
 public:
  CaseTimer(const Case& timed_case, Device& device);

  /// Through `launch` if there is one. On a GPU it takes some tens of milliseconds.
  Timing time(const Launcher& launch = {});

 private:
  Work work_;
  Launcher default_launch_;
  std::unique_ptr<Stream> stream_;
  std::vector<std::any> layers_;
};

/// Times a case's candidates, the fastest first. Each is checked against the host form before, and
/// one that is wrong is a `KernelError`.
std::vector<tuning::Trial> try_candidates(const Case& tried, Device& device, int candidates);

/// The first case of each problem.
std::map<std::string, const Case*> cases_by_problem(const ir::Target& target);

}  // namespace quark::ops
