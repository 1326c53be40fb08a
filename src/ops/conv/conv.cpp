#include "ops/conv/conv.h"

#include "ops/dispatch.h"
#include "ops/validate.h"

namespace quark::ops {

int64_t window_positions(const Conv& op, int axis) {
  const int64_t size = op.weight.extent(1);
  return (op.input.extent(axis) + size / 2 * 2 - size) / op.stride + 1;
}

void run(Queue& queue, const Conv& op) {
  const Validator check("conv", queue.device());
  check.required("input", op.input)
      .activation_type()
      .shape({kAny, kAny, kAny, kAny, kAny})
      .extent_multiple(4, 8)
      .aligned(2);
  const DType dtype = op.input.dtype();
  check.optional("second_input", op.second_input).type(dtype).shape(op.input.shape()).aligned(2);
  check.required("weight", op.weight)
      .shape({kAny, kAny, kAny, op.input.extent(4) * (op.second_input ? 2 : 1)})
      .extent_multiple(0, 8)
      .contiguous()
      .weight_for(op.input);
  const int64_t channels = op.weight.extent(0);
  const int64_t size = op.weight.extent(1);
  check.that(size == op.weight.extent(2), "the window must be square, but got {} x {}", size,
             op.weight.extent(2));
  check.that(op.stride >= 1, "'stride' must be positive, but got {}", op.stride);
  check.half_sums(op.half_sums, op.input);
  check.optional("bias", op.bias).type(DType::kF32).shape({channels}).aligned();

  Shape shape = {op.input.extent(0), op.input.extent(1), window_positions(op, 2),
                 window_positions(op, 3), channels};
  if (op.spread) {
    check.that(size == 2 && op.stride == 1 && !op.residual,
               "'spread' needs a 2 x 2 window, a stride of 1 and no residual");
    check.required("out", op.out).shape({kAny, kAny, kAny, kAny, kAny}).extent_multiple(4, 8);
    const int64_t each = op.out.extent(4);
    check.required("weight", op.weight).extent_multiple(0, 4 * each);
    shape = {shape[0], shape[1] * channels / (4 * each), 2 * (shape[2] - 1), 2 * (shape[3] - 1),
             each};
  }
  check.optional("residual", op.residual).type(dtype).shape(shape).aligned(2);
  check.required("out", op.out).type(dtype).shape(shape).aligned(2);

  dispatch(queue, op, detail::compute_on_host, detail::launch_kernel);
}

}  // namespace quark::ops
