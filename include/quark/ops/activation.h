#pragma once

#include <cstdint>

namespace quark::ops {

enum class Activation : uint8_t {
  kNone,
  kRelu,
  kSilu,
  kSoftClamp,  // 3 tanh(x / 3)
  kGelu,       // In its tanh form.
  kExactGelu,  // x (1 + erf(x / sqrt(2))) / 2
  kSigmoid,
  kTanh,
};

}  // namespace quark::ops
