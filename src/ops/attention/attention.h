#pragma once

#include "ir/target.h"
#include "runtime/stream.h"

namespace quark::ops {

/// out = softmax(scale * q k^T) v, where each of W worlds' T queries see the keys of the pages that
/// its row of `segments` lists. A page is one frame. Query head h uses key head h / (H / Hkv).
///
/// The kernels keep no running maximum, so scaled scores must lie within -40..40, as they do for
/// normalised q and k. A `scale` of ln 2 saves a multiplication. D is 32, 64 or 128. On the host
/// all is f32. In kernels q, k and v are bf16, or else e4m3 where `has_fp8_attention` says so.
/// Scaled scores must then lie within -9.5..9.5, and `values` must be transposed.
struct Attention {
  Tensor queries;   // [W T, H D]
  Tensor keys;      // [pages, Hkv, T, D]
  Tensor values;    // Likewise. Transposed, its strides are those of [pages, Hkv, D, T].
  Tensor segments;  // i32 [W, 1 + most], rows dense: a count from 1 to most, then that many pages.
  double scale = 1;
  Tensor out;          // [W T, H D], bf16 or e4m3.
  Tensor out_squares;  // Optional: the square sums of `out`.

  /// If positive, no kernel of the same graph writes `segments`, or any page but the last so many
  /// that a world lists. The rest may then be fetched while the kernel before is still running.
  int fresh_pages = 0;
  Tensor upcoming;  // As in `Gemm`.
};

void run(Queue& queue, const Attention& op);

/// It takes Hopper, heads of 64, and pages of a multiple of 16 tokens.
bool has_fp8_attention(const ir::Target& target, int64_t tokens, int64_t head_size);

namespace detail {
void compute_on_host(const Attention& op);
void launch_kernel(Queue& queue, const Attention& op);
}  // namespace detail

}  // namespace quark::ops
