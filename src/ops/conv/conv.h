#pragma once

#include "ops/activation.h"
#include "ops/signature.h"

namespace quark::ops {

/// out = activation(convolution + bias + residual), padded with size / 2 zeros on each side.
///
/// Images are [worlds, frames, height, width, channels], with channels a multiple of 8. Each image
/// is contiguous, and the first two axes may have any strides that keep 16-byte alignment. All but
/// `bias` have one type: f16 or bf16 in kernels, f32 on the host.
struct Conv {
  Tensor input;
  Tensor second_input;  // Optional, shaped as `input`. Its channels follow those of `input`.
  Tensor weight;        // [out channels, size, size, all input channels]. No kernel writes it.
  Tensor bias;          // Optional f32 [out channels].
  Tensor residual;      // Optional, shaped as `out`.
  int stride = 1;
  /// Doubles the resolution, and may multiply the frames by F. The window is 2 x 2, so the result
  /// has one row and column more than the input. Channel (f, a, b, c) of its pixel (y, x) goes to
  /// channel c of pixel (2y + a - 1, 2x + b - 1), if there is one, in the f-th of that frame's F.
  bool spread = false;
  Activation activation = Activation::kNone;
  bool f16_accum = false;  // As in `Gemm`.
  Tensor out;
};

void run(Queue& queue, const Conv& op);

/// The number of places of the window along the input's height (axis 2) or width (axis 3).
int64_t window_positions(const Conv& op, int axis);

namespace detail {
Signature signature_of(const Conv& op);
void compute_on_host(const Conv& op);
void launch_kernel(Queue& queue, const Conv& op);
}  // namespace detail

}  // namespace quark::ops
