#include "ops/activation_kernel.h"

#include <numbers>

#include "quark/lang/math.h"

namespace quark::ops {

using namespace lang;

F32 activate(F32 x, Activation activation) {
  using std::numbers::log2e;
  switch (activation) {
    case Activation::kRelu: return max(x, 0);
    case Activation::kSilu: return x * reciprocal(1 + exp2(x * -log2e));
    case Activation::kSoftClamp: return 3 - 6 * reciprocal(1 + exp2(x * (2 * log2e / 3)));
    case Activation::kNone: break;
  }
  return x;
}

Tile activate(const Tile& x, Activation activation) {
  if (activation == Activation::kSilu) {
    return map(x * 0.5, [](F32 half) { return fma(half, tanh(half), half); });
  }
  return map(x, [&](F32 value) { return activate(value, activation); });
}

}  // namespace quark::ops
