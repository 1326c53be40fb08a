#pragma once

#include "quark/ops/noise.h"

namespace quark::ops::detail {

void compute_on_host(const Noise& op);

}  // namespace quark::ops::detail
