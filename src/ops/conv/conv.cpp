#include "ops/conv/conv.h"

#include "ops/dispatch.h"
#include "ops/validate.h"

namespace quark::ops {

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
  check.optional("bias", op.bias).type(DType::kF32).shape({channels}).aligned();

  const auto out_extent = [&](int axis) {
    const int64_t padded = op.input.extent(axis) * (op.upsample ? 2 : 1) + size / 2 * 2;
    return (padded - size) / op.stride + 1;
  };
  const Shape shape = {op.input.extent(0), op.input.extent(1), out_extent(2), out_extent(3),
                       channels};
  check.optional("residual", op.residual).type(dtype).shape(shape).aligned(2);
  check.required("out", op.out).type(dtype).shape(shape).aligned(2);

  dispatch(queue, op, detail::compute_on_host, detail::launch_kernel);
}

}  // namespace quark::ops
