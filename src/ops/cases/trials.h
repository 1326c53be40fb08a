// Trying a problem's configurations on a case that poses it.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "ops/cases/case.h"
#include "tuning/step_tuner.h"

namespace quark::ops {

/// Times a case's candidates, the fastest first. Each is checked against the host form before, and
/// one that is wrong is a `KernelError`.
std::vector<tuning::Trial> try_candidates(const Case& tried, Device& device, int candidates);

/// The first case of each problem.
std::map<std::string, const Case*> cases_by_problem(const ir::Target& target);

}  // namespace quark::ops
