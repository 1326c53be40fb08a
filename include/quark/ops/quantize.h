// Integer quantisation. For e4m3, see `out_scale` in the other ops.
#pragma once

#include "quark/ops/op.h"

namespace quark::ops {

/// Each scale is the largest magnitude that it covers, over 127. Ties round to even. No code means
/// NaN, so a scale that covers anything not finite is NaN.
struct QuantizeInt8 {
  Tensor x;  // [M, N]

  Tensor codes;   // i8 [M, N]
  Tensor scales;  // f32 [1] for all of x, or [M].
};

struct DequantizeInt8 {
  Tensor codes;
  Tensor scales;

  Tensor out;  // [M, N]
};

/// out = (nibble - 8) * scale, with the low nibble first. A block is a multiple of 8 columns.
struct DequantizeInt4 {
  Tensor codes;   // u8 [M, N / 2], with rows at multiples of 4 bytes.
  Tensor scales;  // [M, blocks]

  Tensor out;  // [M, N], with rows at multiples of 16 bytes.
};

void run(Queue& queue, const QuantizeInt8& op);
void run(Queue& queue, const DequantizeInt8& op);
void run(Queue& queue, const DequantizeInt4& op);

}  // namespace quark::ops
