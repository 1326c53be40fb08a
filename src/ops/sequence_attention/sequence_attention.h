#pragma once

#include <cmath>

#include "quark/ops/sequence_attention.h"

namespace quark::ops::detail {

inline float scale_of(const SequenceAttention& op) {
  return op.scale.value_or(1 / std::sqrt(static_cast<float>(op.queries.extent(3))));
}

/// The most keys that a sequence can have.
inline int64_t capacity_of(const SequenceAttention& op) {
  return op.keys.extent(1) * (op.block_table ? op.block_table.extent(1) : 1);
}

void compute_on_host(const SequenceAttention& op);
void launch_kernel(Queue& queue, const SequenceAttention& op);

}  // namespace quark::ops::detail
