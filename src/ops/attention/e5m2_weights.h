// Softmax's weights for values of e4m3.
//
// e5m2 spans the 23 octaves of the weights without a maximum. Its bits are four times the base-2
// logarithm, plus a bias, to within the format's own precision. So a weight needs no exponential:
// it is its score, rounded to a quarter.
#pragma once

#include "lang/value.h"

namespace quark::ops::attention {

inline constexpr float kStepsPerOctave = 4;
/// Adding it to a number of steps rounds that, and leaves the weight in the lowest byte.
inline constexpr float kStepsToWeight = 0x1.8p23F + 0x3C;

/// The lowest bytes of those of four consecutive keys.
inline ir::Value pack_weights(lang::F32 a, lang::F32 b, lang::F32 c, lang::F32 d) {
  using lang::U32;
  const auto two = [](lang::F32 low, lang::F32 high) {
    return pick_bytes(lang::bitcast<U32>(low), lang::bitcast<U32>(high), 0x40);
  };
  return lang::reinterpret(pick_bytes(two(a, b), two(c, d), 0x5410).ir(), ir::Type::kE5m2x4);
}

}  // namespace quark::ops::attention
