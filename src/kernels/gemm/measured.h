// The configurations that beat the estimate's on an H200, inside Waypoint's steps.
#pragma once

#include <string>

#include "kernels/gemm/problem.h"

namespace quark::kernels {

/// As `SearchSpace::apply` takes it, or empty.
std::string measured_for_wgmma(const GemmProblem& problem, const ir::Target& target);

}  // namespace quark::kernels
