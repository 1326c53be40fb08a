#pragma once

#include <cstdint>

namespace quark::ops {

enum class Activation : uint8_t {
  kNone,
  kRelu,
  kSilu,
  kSoftClamp,  // 3 tanh(x / 3)
};

/// Added to the mean square in every RMS norm.
inline constexpr float kRmsEpsilon = 0x1p-23F;

}  // namespace quark::ops
