#include "ops/conv/conv.h"

#include "ops/define.h"

namespace quark::ops {

int64_t window_positions(const Conv& op, int axis) {
  const int64_t size = op.weight.extent(1);
  return (op.input.extent(axis) + size / 2 * 2 - size) / op.stride + 1;
}

Signature detail::signature_of(const Conv& op) {
  return {.op = "conv",
          .fields = {{"input", op.input, "half [W, F, Y, X, C]"},
                     {"second_input", op.second_input, "optional half [W, F, Y, X, C]"},
                     {"weight", op.weight, "contiguous [N, *, *, *]"},
                     {"bias", op.bias, "optional f32 aligned [N]"},
                     {"residual", op.residual, "optional half"},
                     {"stride", op.stride},
                     {"spread", op.spread},
                     {"activation", op.activation},
                     {"out", op.out, "out half [*, *, *, *, *]"}},
          .allows_empty = false};
}

void add_conv_ops(OpList& list) { list.add<Conv>(detail::signature_of); }

void run(Queue& queue, const Conv& op) {
  const Validator check(queue, detail::signature_of(op));
  const DType dtype = op.input.dtype();
  check("input").extent_multiple(4, 8).aligned(2);
  check("second_input").type(dtype).aligned(2);
  check("weight")
      .shape({kAny, kAny, kAny, check["C"] * (op.second_input ? 2 : 1)})
      .extent_multiple(0, 8)
      .weight_for(op.input);
  const int64_t channels = op.weight.extent(0);
  const int64_t size = op.weight.extent(1);
  check.that(size == op.weight.extent(2), "the window must be square, but got {} x {}", size,
             op.weight.extent(2));
  check.that(op.stride >= 1, "'stride' must be positive, but got {}", op.stride);
  check.f16_accum(op.f16_accum, op.input);

  Shape shape = {op.input.extent(0), op.input.extent(1), window_positions(op, 2),
                 window_positions(op, 3), channels};
  if (op.spread) {
    check.that(size == 2 && op.stride == 1 && !op.residual,
               "'spread' needs a 2 x 2 window, a stride of 1 and no residual");
    check("out").extent_multiple(4, 8);
    const int64_t each = op.out.extent(4);
    check("weight").extent_multiple(0, 4 * each);
    shape = {shape[0], shape[1] * channels / (4 * each), 2 * (shape[2] - 1), 2 * (shape[3] - 1),
             each};
  }
  check("residual").type(dtype).shape(shape).aligned(2);
  check("out").type(dtype).shape(shape).aligned(2);

  dispatch(queue, op, detail::compute_on_host, detail::launch_kernel);
}

}  // namespace quark::ops
