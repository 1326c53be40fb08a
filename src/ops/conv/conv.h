#pragma once

#include "ops/activation.h"
#include "runtime/stream.h"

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
  bool upsample = false;  // Doubles the input's height and width first, by repeating pixels.
  Activation activation = Activation::kNone;
  Tensor out;
};

void run(Queue& queue, const Conv& op);

namespace detail {
void compute_on_host(const Conv& op);
void launch_kernel(Queue& queue, const Conv& op);
}  // namespace detail

}  // namespace quark::ops
