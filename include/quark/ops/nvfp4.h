// NVFP4: 4-bit floats, with a scale for each 16 of them and one for the whole matrix.
#pragma once

#include "quark/ops/op.h"

namespace quark::ops {

/// A matrix [M, K], whose elements are code * block scale * global scale. K is a multiple of 16.
struct Nvfp4 {
  /// u8 [M, K / 2], the even elements in the low nibbles. Codes 0 to 7 mean 0, 0.5, 1, 1.5, 2, 3, 4
  /// and 6, and bit 3 is the sign.
  Tensor codes;
  /// Contiguous e4m3, or its bits as u8: [M, K / 16], or swizzled, with one axis. Swizzled, that of
  /// row r and block b is at 512 (r / 128 * ceil(K / 64) + b / 4) + 16 (r % 32) + 4 (r % 128 / 32)
  /// + b % 4, and the gaps are zeros.
  Tensor scales;
  Tensor global_scale;  // f32 [1]

  static int64_t swizzled_size(int64_t rows, int64_t columns);
};

/// The global scale is the largest magnitude over 2688, and a block's is its own over 6 times that.
/// Elements that are not finite make their block's scale NaN, and do not count in the global one.
struct QuantizeNvfp4 {
  Tensor x;                         // [M, K], with rows at multiples of 16 bytes.
  Tensor up;                        // Optional, likewise. What is quantised is then silu(x) * up.
  bool keeps_global_scale = false;  // Reads that of `out` in place of finding it, in one pass.

  Nvfp4 out;
};

struct DequantizeNvfp4 {
  Nvfp4 x;

  Tensor out;  // [M, K], with rows at multiples of 16 bytes.
};

struct SwizzleNvfp4Scales {
  Tensor scales;  // [M, K / 16]

  Tensor out;
};

/// out = activation(a weight^T + bias), made for up to some tens of rows. K is a multiple of 64,
/// and N of 8. Rows start at multiples of 16 bytes.
struct Nvfp4Linear {
  Tensor a;           // [M, K]: f16 or bf16 on a GPU.
  Nvfp4 quantized_a;  // In its place. sm_120a multiplies this without unpacking.
  Nvfp4 weight;       // [N, K]
  Tensor bias;        // Optional [1, N].
  Activation activation = Activation::kNone;

  Tensor out;  // [M, N]
};

void run(Queue& queue, const QuantizeNvfp4& op);
void run(Queue& queue, const DequantizeNvfp4& op);
void run(Queue& queue, const SwizzleNvfp4Scales& op);
void run(Queue& queue, const Nvfp4Linear& op);

}  // namespace quark::ops
