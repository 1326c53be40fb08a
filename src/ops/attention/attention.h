#pragma once

#include "runtime/stream.h"

namespace quark::ops {

/// out = softmax(scale * q k^T) v, where each of W worlds' T queries see the keys of the pages that
/// its row of `segments` lists. A page is one frame. Query head h uses key head h / (H / Hkv).
///
/// Without `keeps_maximum`, scaled scores must be bounded, as they are for
/// normalised q and k. A `scale` of ln 2 saves a multiplication. D is 32, 64 or 128. On the host
/// all is f32. In kernels:
///
///     q and k       v       scaled scores
///     bf16 or i8    bf16    -40..40
///     f16 or i8     f16     -8.4..8.4        f16 is summed in f16, so v must lie within -448..448
///     e4m3          e4m3    -9.5..9.5        v transposed, and where `suits_fp8_attention`
struct Attention {
  Tensor queries;   // [W T, H D]
  Tensor keys;      // [pages, Hkv, T, D]
  Tensor values;    // Likewise. Transposed, its strides are those of [pages, Hkv, D, T].
  Tensor segments;  // i32 [W, 1 + most], rows dense: a count from 1 to most, then that many pages.
  double scale = 1;
  Tensor out;               // [W T, H D], of any of those types.
  Tensor out_block_scales;  // As `next_block_scales` in `Gemm`. A head must be whole blocks.
  Tensor out_squares;       // Optional: the square sums of `out`.

  /// If positive, no kernel of the same graph writes `segments`, or any page but the last so many
  /// that a world lists. The rest may then be fetched while the kernel before is still running.
  int fresh_pages = 0;
  Tensor upcoming;  // As in `Gemm`.
  /// Takes any scores, more slowly. It is for bf16, and writes nothing but `out`.
  bool keeps_maximum = false;
};

void run(Queue& queue, const Attention& op);

constexpr bool suits_fp8_attention(int64_t tokens, int64_t head_size) {
  return head_size == 64 && tokens % 16 == 0;
}

namespace detail {
void compute_on_host(const Attention& op);
void launch_kernel(Queue& queue, const Attention& op);
}  // namespace detail

}  // namespace quark::ops
