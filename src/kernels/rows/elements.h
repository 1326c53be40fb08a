#pragma once

#include <limits>

#include "kernels/language.h"
#include "quark/lang/elements.h"

namespace quark::kernels {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr float kLowest = std::numeric_limits<float>::lowest();
inline constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

inline Bool is_finite(F32 x) { return abs(x) < kInfinity; }

inline Bool is_index(I32 index, I32 extent) { return (index >= 0) & (index < extent); }

/// What an RMS norm multiplies by. Squares that overflow give NaN, since zeros would look right.
inline F32 inverse_rms(F32 mean_square, F32 epsilon) {
  return select(is_finite(mean_square), rsqrt(max(mean_square, 0) + epsilon), kNan);
}

}  // namespace quark::kernels
