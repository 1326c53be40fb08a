// Softmax and cross-entropy along rows.
#pragma once

#include "quark/ops/op.h"

namespace quark::ops {

struct Softmax {
  Tensor x;    // [M, N]
  Tensor out;  // [M, N]
};

struct SoftmaxGradient {
  Tensor out;           // [M, N]: what `Softmax` gave.
  Tensor out_gradient;  // [M, N]
  Tensor x_gradient;    // [M, N]
};

/// loss = log(sum(exp(logits))) - logits[target]. It is 0 where the target is `ignore_index`, and
/// NaN where it is otherwise no column.
struct CrossEntropy {
  Tensor logits;   // [M, N]
  Tensor targets;  // i32 [M], with any stride.
  int ignore_index = -100;

  Tensor losses;    // f32 [M]
  Tensor log_sums;  // Optional f32 [M]: the first term, for the gradient.
};

/// A row that is ignored, and whose log-sum has no gradient, gets zeros whatever it holds.
struct CrossEntropyGradient {
  Tensor logits;
  Tensor targets;
  int ignore_index = -100;
  Tensor log_sums;  // They only keep the exponentials in range, so their rounding does no harm.
  Tensor loss_gradients;  // f32 [M], with any stride.

  Tensor logits_gradient;  // [M, N]

  Tensor log_sum_gradients;  // Optional f32 [M], for a loss that also uses `log_sums`.
};

void run(Queue& queue, const Softmax& op);
void run(Queue& queue, const SoftmaxGradient& op);
void run(Queue& queue, const CrossEntropy& op);
void run(Queue& queue, const CrossEntropyGradient& op);

}  // namespace quark::ops
