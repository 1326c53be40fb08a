#pragma once

#include "runtime/stream.h"

namespace quark::ops {

/// Everything between the residual stream and attention, for W worlds of T tokens (M = W T):
///
///     q, k, v = r * (a weight^T) + bias           as in `Gemm`; H, Hkv and Hkv heads of size D
///     q, k    = rope(rms(q)) * query_scale, rope(rms(k)) * key_scale
///     v       = (v + value_mix * (first_values - v)) * value_scales
///
/// k and v go straight to each world's page of the cache. D is 32, 64 or 128. RoPE turns the pairs
/// (2j, 2j + 1) of a head in place: the first D / 4 pairs by the token's angles, the rest by the
/// world's. The results each have a type and a layout that `Attention` takes.
struct Qkv {
  Tensor a;          // [M, K]
  Tensor weight;     // [(H + 2 Hkv) D, K], as in `Gemm`. No kernel writes it.
  Tensor a_squares;  // These four are optional, and as in `Gemm`.
  Tensor a_scales;
  Tensor a_block_scales;
  Tensor weight_scales;
  Tensor bias;          // Optional f32 [G, (H + 2 Hkv) D]
  Tensor token_angles;  // f32 [T, D / 2]: (cos, sin) for each pair
  Tensor world_angles;  // f32 [W, D / 2]: likewise
  Tensor pages;         // i32 [W], with any stride: the page that each world writes
  float query_scale = 1;
  float key_scale = 1;
  bool half_sums = false;  // These two are as in `Gemm`.
  bool fast_accum = false;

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
void launch_kernel(Queue& queue, const Qkv& op);
}  // namespace detail

}  // namespace quark::ops
