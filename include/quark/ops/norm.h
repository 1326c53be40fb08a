// RMSNorm and LayerNorm.
#pragma once

#include "quark/ops/op.h"

namespace quark::ops {

/// With h = residual + x * gate,
///
///     out = activation((norm(h) * weight + bias) * (1 + scale) + shift) / out_scale
///
/// A row whose sum of squares is not finite in f32 gives NaN.
struct Norm {
  Tensor x;     // [M, N]
  Tensor gate;  // Optional [G, N], as are the next five.
  Tensor residual;
  Tensor weight;
  Tensor bias;
  Tensor scale;
  Tensor shift;
  bool centered = false;  // Subtracts the row's mean first, as LayerNorm does.
  float epsilon = 1e-6F;
  Activation activation = Activation::kNone;
  Tensor out_scale;  // Optional f32 [1].

  Tensor sum;                 // Optional [M, N]: h.
  Tensor out;                 // [M, N]
  Tensor means;               // Optional f32 [M]: what was subtracted from each row.
  Tensor inverse_deviations;  // Optional f32 [M]: what each was then multiplied by.
};

/// The gradients of out = norm(x) * weight + bias. They are the same in every run. A row that is
/// not finite makes the weight's NaN, even if its `out_gradient` is 0.
struct NormGradient {
  Tensor x;             // [M, N]
  Tensor weight;        // Optional [G, N].
  Tensor out_gradient;  // [M, N]
  bool centered = false;
  float epsilon = 1e-6F;

  Tensor x_gradient;       // [M, N]
  Tensor weight_gradient;  // Optional [1, N], if G is 1.
  Tensor bias_gradient;    // Likewise.
};

void run(Queue& queue, const Norm& op);
void run(Queue& queue, const NormGradient& op);

}  // namespace quark::ops
