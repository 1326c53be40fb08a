#include "ops/activation_kernel.h"

#include <numbers>
#include "kernels/gemm/steps.h"

#include "quark/lang/math.h"

namespace quark::ops {

using namespace kernels;
using namespace lang;

namespace {

F32 gelu_logit(F32 x, double factor) {
  return x * fma(x * x, kGeluCubic * factor, kGeluLinear * factor);
}

}  // namespace

F32 activate(F32 x, Activation activation) {
  using std::numbers::log2e;
  switch (activation) {
    case Activation::kRelu: return select(x < 0, 0, x);  // `max` would hide a NaN.
    case Activation::kSilu: return x * reciprocal(1 + exp2(x * -log2e));
    case Activation::kGelu: return x * reciprocal(1 + exp2(gelu_logit(x, -log2e)));
    case Activation::kSoftClamp: return 3 - 6 * reciprocal(1 + exp2(x * (2 * log2e / 3)));
    case Activation::kNone: break;
  }
  return x;
}

F32 activate_roughly(F32 x, Activation activation) {
  if (activation != Activation::kSilu && activation != Activation::kGelu)
    return activate(x, activation);
  const F32 half = x * 0.5;
  return fma(half, tanh(activation == Activation::kSilu ? half : gelu_logit(x, 0.5)), half);
}

Tile activate(const Tile& x, Activation activation) {
  return map(x, [&](F32 value) { return activate_roughly(value, activation); });
}

Epilogue activate(Activation activation) {
  return kernels::apply([=](const Tile& x) { return activate(x, activation); });
}

}  // namespace quark::ops
