#include "ops/norm/norm.h"

#include "ops/dispatch.h"
#include "ops/rows/reduce.h"
#include "ops/rows/validate.h"

namespace quark::ops {

void run(Queue& queue, const Norm& op) {
  const RowValidator check("norm", queue.device(), "x", op.x);
  check.groups("gate", op.gate);
  check.groups("residual", op.residual);
  check.groups("weight", op.weight);
  check.groups("bias", op.bias);
  check.groups("scale", op.scale);
  check.groups("shift", op.shift);
  check.epsilon(op.epsilon);
  check.scalar("out_scale", op.out_scale);
  check.optional_matrix("sum", op.sum);
  check.matrix("out", op.out);

  if (!check.is_empty()) dispatch(queue, op, detail::compute_on_host, detail::launch_kernel);
}

void run(Queue& queue, const NormGradient& op) {
  const RowValidator check("norm_gradient", queue.device(), "x", op.x);
  check.groups("weight", op.weight);
  if (op.weight_gradient) check.one_row("weight", op.weight);
  check.matrix("out_gradient", op.out_gradient);
  check.epsilon(op.epsilon);
  check.matrix("x_gradient", op.x_gradient);
  check.one_row("weight_gradient", op.weight_gradient);
  check.one_row("bias_gradient", op.bias_gradient);

  if (!check.is_empty()) return dispatch(queue, op, detail::compute_on_host, detail::launch_kernel);
  for (const Tensor& of_no_rows : {op.weight_gradient, op.bias_gradient}) {
    if (of_no_rows) run(queue, ColumnTotals{op.x, of_no_rows});
  }
}

}  // namespace quark::ops
