#pragma once

#include "quark/ops/op.h"

namespace quark::ops {

/// Standard normal noise that depends only on a seed, a frame and an index.
///
/// Elements 4i to 4i + 3 of a row come from Philox4x32-10 with the seed as key and the counter
/// (i, 0, frame low, frame high). Each pair of words (a, b) gives `radius * cos(angle)` and
/// `radius * sin(angle)`, where radius = sqrt(-2 ln(((a >> 8) + 1) / 2^24)) and
/// angle = pi ((b >> 8) / 2^23 - 1).
struct Noise {
  Tensor streams;  // i32 [W, 4], rows dense: seed low, seed high, frame low, frame high.
  Tensor out;      // f32 [W, N], contiguous.
};

void run(Queue& queue, const Noise& op);

}  // namespace quark::ops
