// The steps of a model that makes frames, one by one. It has W worlds of T tokens, and a cache of
// [pages, Hkv, T, D] in which a page is a frame.
#pragma once

#include <optional>

#include "quark/ops/op.h"

namespace quark::ops {

/// out = softmax(scale * q k^T) v, where each world's queries see all of its pages. D is 32, 64 or
/// 128. The type is bf16 on a GPU, and f32 on the CPU.
struct FrameAttention {
  Tensor queries;  // [W T, H D]
  Tensor keys;
  Tensor values;
  Tensor segments;  // i32 [W, 1 + most]: a count from 1 to most, and then that many pages.
  std::optional<float> scale;  // 1 / sqrt(D) by default.

  Tensor out;  // [W T, H D]

  /// Promises that scaled scores lie within -40..40, as they do for normalised q and k, and that
  /// the pages are in the cache. It then runs the engine's faster kernel, which keeps no maximum.
  bool bounded = false;
};

/// Writes each world's frame to a page, in the cache's type.
struct KvCacheUpdate {
  Tensor keys;  // [W T, Hkv D]
  Tensor values;
  Tensor pages;  // i32 [W]. As in `CopyRows`, one that the cache lacks is not written.

  Tensor key_cache;
  Tensor value_cache;
};

/// out = values + mix * (first_values - values)
struct ValueResidual {
  Tensor values;  // [M, N]
  Tensor first_values;
  Tensor mix;  // [1]

  Tensor out;
};

/// out = x + step * velocity
struct EulerStep {
  Tensor x;  // [M, N]
  Tensor velocity;
  Tensor step;  // [G], for G equal groups of rows.

  Tensor out;
};

void run(Queue& queue, const FrameAttention& op);
void run(Queue& queue, const KvCacheUpdate& op);
void run(Queue& queue, const ValueResidual& op);
void run(Queue& queue, const EulerStep& op);

}  // namespace quark::ops
