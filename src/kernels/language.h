// This layer, and the ops above it, are written in the kernel language.
#pragma once

#include "lang/kernel.h"
#include "lang/matrix.h"
#include "lang/phase.h"
#include "lang/sync.h"
#include "quark/lang/control.h"
#include "quark/lang/math.h"

namespace quark::kernels {
using namespace lang;
}
