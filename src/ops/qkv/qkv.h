#pragma once

#include "ops/gemm/gemm.h"

namespace quark::ops {

/// Everything between the residual stream and attention, for W worlds of T tokens (M = W T):
///
///     q, k, v = the projection                    H, Hkv and Hkv heads of size D
///     q, k    = rope(rms(q)) * query_scale, rope(rms(k)) * key_scale
///     v       = (v + value_mix * (first_values - v)) * value_scales
///
/// k and v go straight to each world's page of the cache. D is 32, 64 or 128. RoPE turns the pairs
/// (2j, 2j + 1) of a head in place: the first D / 4 pairs by the token's angles, the rest by the
/// world's. The results each have a type and a layout that attention over frames takes.
struct Qkv {
  /// Its weight is [(H + 2 Hkv) D, K], and no kernel writes it. What follows its bias is unused.
  Gemm projection;
  Tensor token_angles;  // f32 [T, D / 2]: (cos, sin) for each pair
  Tensor world_angles;  // f32 [W, D / 2]: likewise
  Tensor pages;         // i32 [W], with any stride: the page that each world writes
  float query_scale = 1;
  float key_scale = 1;

  /// Optional bf16 [M, Hkv D]. Read if there is a `value_mix`; otherwise written, with v.
  Tensor first_values;
  Tensor value_mix;     // Optional f32 [1].
  Tensor value_scales;  // Optional f32 [1, Hkv D].

  Tensor queries;  // [M, H D]. If absent, H is 0: only keys and values are made.
  Tensor keys;     // [pages, Hkv, T, D]
  Tensor values;   // Likewise, of any float.
};

void run(Queue& queue, const Qkv& op);

namespace detail {
void compute_on_host(const Qkv& op);
}

}  // namespace quark::ops
