#pragma once

#include "quark/ops/modulate.h"

namespace quark::ops::detail {

/// No segment is empty.
void compute_on_host(const ModulateSegments& op);
void launch_kernel(Queue& queue, const ModulateSegments& op);

}  // namespace quark::ops::detail
