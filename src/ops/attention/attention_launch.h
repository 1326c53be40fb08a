#pragma once

#include "kernels/attention/plan.h"
#include "ops/attention/attention.h"

namespace quark::ops {

/// What a valid op's kernel needs, and what follows that kernel.
struct AttentionLaunch {
  AttentionLaunch(Queue& queue, const Attention& op);

  /// Submits the second kernel, if the keys are divided.
  void merge(Queue& queue) const;

  kernels::AttentionPlan plan;
  Summary summary;
  float log2_scale = 1;  // These are as in `AttentionOperands`.
  Tensor out;
  Tensor log_sums;
  Tensor parts;
  Tensor statistics;
};

}  // namespace quark::ops
