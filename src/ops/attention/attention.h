#pragma once

#include "runtime/stream.h"

namespace quark::ops {

/// out = softmax(scale * q k^T) v, where each of W worlds' T queries see the keys of the pages that
/// its row of `segments` lists. A page is one frame. Query head h uses key head h / (H / Hkv).
///
/// Scaled scores must lie within -40..40, as they do for normalised q and k: the kernels keep no
/// running maximum. A `scale` of ln 2 saves them a multiplication. D is 32, 64 or 128. Tensors are
/// bf16 in kernels and f32 on the host, and all but `segments` are contiguous.
struct Attention {
  Tensor queries;   // [W T, H D]
  Tensor keys;      // [pages, Hkv, T, D]
  Tensor values;    // Likewise.
  Tensor segments;  // i32 [W, 1 + most], rows dense: a count from 1 to most, then that many pages.
  double scale = 1;
  Tensor out;  // [W T, H D]

  /// If positive, no kernel of the same graph writes `segments`, or any page but the last so many
  /// that a world lists. The rest may then be fetched while the kernel before is still running.
  int fresh_pages = 0;
};

void run(Queue& queue, const Attention& op);

namespace detail {
void compute_on_host(const Attention& op);
void launch_kernel(Queue& queue, const Attention& op);
}  // namespace detail

}  // namespace quark::ops
