#pragma once

#include "quark/ops/norm.h"

namespace quark::ops::detail {

void compute_on_host(const Norm& op);
void compute_on_host(const NormGradient& op);
void launch_kernel(Queue& queue, const Norm& op);
void launch_kernel(Queue& queue, const NormGradient& op);

}  // namespace quark::ops::detail
