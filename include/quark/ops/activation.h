#pragma once

#include <cstdint>

namespace quark::ops {

enum class Activation : uint8_t {
  kNone,
  kRelu,
  kSilu,
  kSoftClamp,  // 3 tanh(x / 3)
  kGelu,       // In its tanh form.
};

}  // namespace quark::ops
