// What defining an op takes. docs/kernels.md walks through one.
#pragma once

#include "ops/launch.h"
#include "ops/registry.h"
#include "ops/validate.h"
