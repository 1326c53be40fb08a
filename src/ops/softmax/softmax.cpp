#include "ops/softmax/softmax.h"

#include "ops/dispatch.h"
#include "ops/rows/validate.h"

namespace quark::ops {

void run(Queue& queue, const Softmax& op) {
  const RowValidator check("softmax", queue.device(), "x", op.x);
  check.matrix("out", op.out);

  if (!check.is_empty()) dispatch(queue, op, detail::compute_on_host, detail::launch_kernel);
}

void run(Queue& queue, const SoftmaxGradient& op) {
  const RowValidator check("softmax_gradient", queue.device(), "out", op.out);
  check.matrix("out_gradient", op.out_gradient);
  check.matrix("x_gradient", op.x_gradient);

  if (!check.is_empty()) dispatch(queue, op, detail::compute_on_host, detail::launch_kernel);
}

void run(Queue& queue, const CrossEntropy& op) {
  const RowValidator check("cross_entropy", queue.device(), "logits", op.logits);
  check.that(check.columns > 0, "'logits' must have columns, but got {}", to_string(op.logits));
  check.required("targets", op.targets).type(DType::kI32).shape({check.rows});
  check.required("losses", op.losses).type(DType::kF32).shape({check.rows});
  check.optional("log_sums", op.log_sums).type(DType::kF32).shape({check.rows});

  if (!check.is_empty()) dispatch(queue, op, detail::compute_on_host, detail::launch_kernel);
}

void run(Queue& queue, const CrossEntropyGradient& op) {
  const RowValidator check("cross_entropy_gradient", queue.device(), "logits", op.logits);
  check.required("targets", op.targets).type(DType::kI32).shape({check.rows});
  check.required("log_sums", op.log_sums).type(DType::kF32).shape({check.rows});
  check.required("loss_gradients", op.loss_gradients).type(DType::kF32).shape({check.rows});
  check.optional("log_sum_gradients", op.log_sum_gradients).type(DType::kF32).shape({check.rows});
  check.matrix("logits_gradient", op.logits_gradient);

  if (!check.is_empty()) dispatch(queue, op, detail::compute_on_host, detail::launch_kernel);
}

}  // namespace quark::ops
