#pragma once

#include "quark/ops/activation.h"

namespace quark::ops {

/// Added to the mean square in each of Waypoint's RMS norms.
inline constexpr float kRmsEpsilon = 0x1p-23F;

/// GELU is x sigmoid(x (linear + cubic x^2)).
inline constexpr float kGeluLinear = 1.5957691216F;
inline constexpr float kGeluCubic = 0.044715F * kGeluLinear;

}  // namespace quark::ops
