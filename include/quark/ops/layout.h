// Changes of layout, for tensors with any strides.
#pragma once

#include "quark/ops/op.h"

namespace quark::ops {

/// out[b, t H W + y W + x, c] = x[b, c, t, y, x]
struct VideoToTokens {
  Tensor x;    // [B, C, T, H, W]
  Tensor out;  // [B, T H W, C]
};

struct AddChannelBias {
  Tensor x;     // [B, C, T, H, W]
  Tensor bias;  // [C]
  Tensor out;   // It may be `x`.
};

/// out[b, c, 2 t + j] = x[b, j C + c, t]
struct TemporalUnshuffle {
  Tensor x;    // [B, 2 C, T, H, W]
  Tensor out;  // [B, C, 2 T, H, W]
};

/// The last two frames of `earlier` followed by `x`: what a causal convolution remembers.
struct KeepLastFrames {
  Tensor x;        // [B, C, T, H, W]
  Tensor earlier;  // [B, C, 2, H, W]. It is needed if T < 2, and may be `out`.
  Tensor out;      // [B, C, 2, H, W]
};

/// A convolution whose stride is its size, with a row of `out` for each patch. On a GPU the weight
/// is f16 or bf16, and C P Q and D are multiples of 8.
struct Patchify {
  Tensor x;       // [B, C, H P, W Q]
  Tensor weight;  // [D, C, P, Q], contiguous.
  Tensor out;     // [B H W, D]
};

/// The transposed convolution. The weight has the same limits, and `x` its type.
struct Unpatchify {
  Tensor x;       // [B H W, D]
  Tensor weight;  // [C, P, Q, D], contiguous.
  Tensor bias;    // Optional [C].
  Tensor out;     // [B, C, H P, W Q]
};

void run(Queue& queue, const VideoToTokens& op);
void run(Queue& queue, const AddChannelBias& op);
void run(Queue& queue, const TemporalUnshuffle& op);
void run(Queue& queue, const KeepLastFrames& op);
void run(Queue& queue, const Patchify& op);
void run(Queue& queue, const Unpatchify& op);

}  // namespace quark::ops
