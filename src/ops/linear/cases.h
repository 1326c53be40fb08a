// The MLP that the cases of dense layers and of experts share.
#pragma once

#include "ops/cases/shapes.h"
#include "quark/ops/linear.h"

namespace quark::ops {

struct MlpShape {
  int64_t m = 0;
  int64_t width = 0;
  int64_t hidden = 0;
  DType dtype = kBf16;  // Of the weights.
  bool glu = false;
  int64_t experts = 0;

  bool is_fp8() const { return dtype == kE4m3; }
  /// A hidden value near a tie may round either way, by a whole step.
  double arithmetic_error() const { return is_fp8() ? 2e-2 : 4e-3; }
  bool runs_on(const ir::Target& target) const { return kernels::can_multiply(dtype, target); }
  int64_t weights() const { return (glu ? 3 : 2) * width * hidden; }

  Mlp build(Operands& make) const {
    const int64_t up = (glu ? 2 : 1) * hidden;
    const int64_t count = std::max<int64_t>(experts, 1);
    const auto weight = [&](int64_t rows, int64_t columns) {
      const Tensor matrix = make.weight(dtype, {count * rows, columns});
      return experts > 0 ? matrix.reshape({experts, rows, columns}) : matrix;
    };
    const auto scale = [&](const Shape& shape, double mean) {
      return is_fp8() ? make.random(kF32, shape, bell(mean, 0.1 * mean)) : Tensor();
    };
    const auto bias = [&](int64_t columns) {
      return glu ? Tensor() : make.random(kBf16, {count, columns});
    };
    return {.x = make.random(kBf16, {m, width}),
            .x_scale = scale({1}, 0.02),
            .up_weight = weight(up, width),
            .up_scale = scale({count, up}, 1),
            .up_bias = bias(up),
            .activation = glu ? kSilu : kGelu,
            .glu = glu,
            .hidden_scale = scale({1}, 0.05),
            .down_weight = weight(width, hidden),
            .down_scale = scale({count, 1}, 1),
            .down_bias = bias(width),
            .constant_weights = true,
            .out = make.output("out", kBf16, {m, width})};
  }
};

}  // namespace quark::ops
