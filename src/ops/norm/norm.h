#pragma once

#include "quark/ops/norm.h"

namespace quark::ops::detail {

void compute_on_host(const Norm& op);
void compute_on_host(const NormGradient& op);

}  // namespace quark::ops::detail
