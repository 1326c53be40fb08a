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

/// The normal distribution below x, to within 1e-7: formula 7.1.26 of Abramowitz and Stegun.
F32 share_below(F32 x) {
  const F32 t = reciprocal(fma(abs(x), 0.3275911 / std::numbers::sqrt2, 1));
  F32 sum = 1.061405429 / 2;
  for (const double term : {-1.453152027, 1.421413741, -0.284496736, 0.254829592})
    sum = fma(sum, t, term / 2);
  const F32 tail = sum * t * exp2(x * x * (-std::numbers::log2e / 2));
  return select(x < 0, tail, 1 - tail);
}

/// The hardware's own is too rough for f32. Near 0 a series keeps the relative error small.
F32 exact_tanh(F32 x) {
  const F32 square = x * x;
  const F32 series = x * fma(fma(fma(square, -17.0 / 315, 2.0 / 15), square, -1.0 / 3), square, 1);
  return select(abs(x) < 0.25, series, 1 - 2 * reciprocal(1 + exp2(x * (2 * std::numbers::log2e))));
}

}  // namespace

F32 activate(F32 x, Activation activation) {
  using std::numbers::log2e;
  switch (activation) {
    case Activation::kRelu: return select(x < 0, 0, x);  // `max` would hide a NaN.
    case Activation::kSilu: return x * reciprocal(1 + exp2(x * -log2e));
    case Activation::kGelu: return x * reciprocal(1 + exp2(gelu_logit(x, -log2e)));
    case Activation::kSoftClamp: return 3 - 6 * reciprocal(1 + exp2(x * (2 * log2e / 3)));
    case Activation::kExactGelu: return x * share_below(x);
    case Activation::kSigmoid: return reciprocal(1 + exp2(x * -log2e));
    case Activation::kTanh: return exact_tanh(x);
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
