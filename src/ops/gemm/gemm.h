#pragma once

#include "ops/activation.h"
#include "runtime/stream.h"

namespace quark::ops {

/// An RMS norm between two products needs no kernel of its own: the first writes each row's sums of
/// squares, one for every so many columns, and the second scales its rows by what they add up to.
inline constexpr int kColumnsPerSquareSum = 32;

/// y = residual + gate * activation(r * (a weight^T) + bias), summed in f32.
///
/// K and N are multiples of 8; M is free. Rows are dense and start at multiples of 16 bytes. An
/// operand shaped [G, N] is f32 and has a row for each of G equal groups of the M rows.
struct Gemm {
  Tensor a;          // [M, K]: f16 or bf16 in kernels, f32 on the host.
  Tensor weight;     // [N, K]: as `a` in kernels, any float on the host.
  Tensor a_squares;  // Optional f32 [M, ceil(K / 32)]: r = rsqrt(row's sum / K + epsilon), else 1.
  Tensor bias;       // Optional [G, N].
  Activation activation = Activation::kNone;
  Tensor gate;      // Optional [G, N].
  Tensor residual;  // Optional [M, N], any float. May be `out`.

  Tensor out;           // Optional [M, N], any float: y.
  Tensor next_scale;    // Optional [G, N].
  Tensor next_a;        // Optional [M, N], any float: y * next_scale. Must not overlap `a`.
  Tensor next_squares;  // Optional f32 [M, ceil(N / 32)], contiguous: sums of y * y.

  /// No kernel writes `weight`, so it may be fetched while the kernel before is still running.
  bool constant_weight = false;
};

void run(Queue& queue, const Gemm& op);

namespace detail {
void compute_on_host(const Gemm& op);
void launch_kernel(Queue& queue, const Gemm& op);
}  // namespace detail

}  // namespace quark::ops
