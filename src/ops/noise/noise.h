#pragma once

#include "quark/ops/noise.h"
#include "runtime/stream.h"

namespace quark::ops::detail {

void compute_on_host(const Noise& op);
void launch_kernel(Queue& queue, const Noise& op);

}  // namespace quark::ops::detail
