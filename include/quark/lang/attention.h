// Attention with scores and masks of your own. It has the main loops of quark's own.
#pragma once

#include <functional>
#include <optional>

#include "quark/lang/argument.h"

namespace quark::lang {

/// Where a score lies. Each is within its tensor's extent.
struct ScorePlace {
  I32 sequence;
  I32 head;  // The query's.
  I32 query;
  I32 key;
  /// The query's own place among the keys, of which the queries are the last. It is negative if
  /// there are too few keys.
  I32 position;
};

using ScoreFunction = std::function<F32(F32 score, const ScorePlace&)>;

/// Those that `SequenceAttention` has too are as there.
struct AttentionOptions {
  bool causal = false;
  int window = 0;
  std::optional<float> scale;
  Argument lengths;
  Argument block_table;
  /// Optional: changes each scaled score before the softmax.
  ScoreFunction score;
  /// Optional: whether a query sees a key. Unlike `causal` and `window`, it skips no work.
  std::function<Bool(const ScorePlace&)> mask;
};

/// Builds the whole kernel.
void attention(const Argument& queries, const Argument& keys, const Argument& values,
               const Argument& out, const AttentionOptions& options = {},
               Location where = Location::current());

}  // namespace quark::lang
