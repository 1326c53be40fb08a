// What defining an op takes. docs/kernels.md walks through one.
#pragma once

#include "core/check.h"
#include "kernels/rows/kernel.h"
#include "ops/activation_kernel.h"
#include "ops/host/rows.h"
#include "ops/launch.h"
#include "ops/registry.h"
#include "ops/validate.h"

namespace quark::ops {
using namespace kernels;
}
