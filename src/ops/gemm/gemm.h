#pragma once

#include "kernels/block_scales.h"
#include "ops/activation.h"
#include "runtime/stream.h"

namespace quark::ops {

/// How a product divides each row of its `next_a` by a scale that keeps it within e4m3's range.
///
/// A tile sees only some of a row, so the scale comes from a bound on the row that all can compute:
/// no element of y * next_scale exceeds |residual| + growth |a|, in L2 norms of that row. It is the
/// caller's promise that this holds.
struct RowScaling {
  Tensor residual_squares;  // The square sums that those norms come from.
  Tensor input_squares;
  Tensor growth;  // f32 [G, 1], with any stride.
  Tensor scales;  // f32 [M], written. If this is absent, nothing is scaled.
};

/// y = residual + gate * activation(r * (a weight^T) + bias), summed in f32.
///
/// M is free, and N a multiple of 8. Rows are dense and start at multiples of 16 bytes. An operand
/// shaped [G, N] is f32 and has a row for each of G equal groups of the M rows.
struct Gemm {
  Tensor a;          // [M, K]: f16, bf16 or i8 in kernels, or e4m3 from sm_89. f32 on the host.
  Tensor weight;     // [N, K]: as `a` in kernels, any float on the host.
  Tensor a_squares;  // Optional square sums: r = rsqrt(row's total / K + epsilon), else 1.
  Tensor a_scales;   // Optional f32 [M], by which the rows of `a` are multiplied.
  Tensor
      a_block_scales;  // Likewise for its blocks. i8 needs them, and other narrow types have none.
  Tensor weight_scales;  // Optional f32 [1, N], for the rows of `weight`.
  Tensor bias;           // Optional [G, N].
  Activation activation = Activation::kNone;
  Tensor gate;      // Optional [G, N].
  Tensor residual;  // Optional [M, N], any float. May be `out`.

  Tensor out;         // Optional [M, N], any float: y.
  Tensor next_scale;  // Optional [G, N].
  Tensor next_a;      // Optional [M, N], any float or i8: y * next_scale. Must not overlap `a`.
  Tensor next_block_scales;  // Written if `next_a` is i8, and optional on the host.
  Tensor next_squares;       // Optional: the square sums of y.
  RowScaling next_rows;

  /// For f16: sums runs of up to 64 terms in f16, which doubles a GeForce card's rate. No such sum
  /// may exceed 65504.
  bool half_sums = false;
  bool fast_accum = false;  // As in `Linear`.
  /// No kernel writes `weight`, so it may be fetched while the kernel before is still running.
  bool constant_weight = false;
  /// Optional, contiguous. The next op will read it, so it may be brought into the cache.
  Tensor upcoming;
};

void run(Queue& queue, const Gemm& op);

namespace detail {
void compute_on_host(const Gemm& op);
void launch_kernel(Queue& queue, const Gemm& op);
}  // namespace detail

}  // namespace quark::ops
