#pragma once

#include <string>

#include "ops/launch.h"
#include "quark/ops/sequence_attention.h"

namespace quark::ops::sequence {

struct Problem {
  int sequences;
  int tokens;  // Queries, in each sequence.
  int heads;
  int key_heads;
  int size;
  int capacity;  // The most keys that a sequence can have.
  bool causal;
  int window;
  float log2_scale;

  bool operator==(const Problem&) const = default;

  static Problem of(const SequenceAttention& op);

  int group() const { return heads / key_heads; }
  /// The most keys that so many neighbouring queries see.
  int keys_for(int queries) const {
    return window > 0 ? std::min(capacity, window + queries) : capacity;
  }
  std::string name() const;
  Summary summary() const;
};

/// With `mma.sync`, for any problem.
void launch_warp_kernel(Queue& queue, const Problem& problem, const SequenceAttention& op);
/// With `wgmma`, for many queries, heads of 64 to 256, and keys that fill their tensor.
void launch_warpgroup_kernel(Queue& queue, const Problem& problem, const SequenceAttention& op);

/// Joins results over different keys. `parts` is f32 [splits, B S H, D], and `statistics`, f32
/// [B S H, splits, 2], has each one's largest score and denominator. One logarithm for both would
/// lose the denominator beside a large score.
void launch_merge(Queue& queue, const Problem& problem, const Tensor& parts,
                  const Tensor& statistics, const Tensor& out);

}  // namespace quark::ops::sequence
