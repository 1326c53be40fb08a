#include "kernels/rows/exponentials.h"
#include "ops/define.h"
#include "quark/ops/softmax.h"

namespace quark::ops {
namespace {

using host::element_of;

Signature signature_of(const CrossEntropy& op) {
  return {"cross_entropy",
          {{"logits", op.logits, "[M, N]"},
           {"targets", op.targets, "i32 [M]"},
           {"ignore_index", op.ignore_index},
           {"losses", op.losses, "out f32 [M]"},
           {"log_sums", op.log_sums, "optional out f32 [M]"}}};
}

void compute_on_host(const CrossEntropy& op) {
  host::for_each_row(op.logits, [&](int64_t row) {
    const host::Row logits = host::row_of(op.logits, row, op.logits.extent(0));
    const float largest = logits.max();
    const float rest = std::log(host::sum_of(std::exp(logits - largest)));
    const int32_t target = element_of<int32_t>(op.targets, row);
    const float chosen = target >= 0 && target < op.logits.extent(1) ? logits[target] : kNan;
    element_of<float>(op.losses, row) = target == op.ignore_index ? 0 : largest - chosen + rest;
    if (op.log_sums) element_of<float>(op.log_sums, row) = largest + rest;
  });
}

void cross_entropy_kernel(const Arguments& arguments, const RowLayout& layout) {
  const Argument logits = arguments["logits"];
  RowKernel kernel(layout, {logits});
  kernel.for_each_row([&](I32 row) {
    const I32 target = kernel.load_int_for_row(arguments["targets"]);
    const Bool is_valid = is_index(target, logits.extent(1)) & (row < logits.size(0));
    const F32 chosen =
        load_float(logits.input().advanced(row, logits.stride(0)) + target, is_valid);
    const Exponentials sums = sum_exponentials(kernel, logits);
    const F32 rest = log2(sums.total) * std::numbers::ln2;
    const F32 loss = select(is_valid, sums.largest - chosen + rest, kNan);
    kernel.store_for_row(arguments["losses"],
                         select(target == arguments.integer("ignore_index"), 0, loss));
    if (const Argument to = arguments["log_sums"]) kernel.store_for_row(to, sums.largest + rest);
  });
}

void launch_kernel(Queue& queue, const CrossEntropy& op) {
  RowProblem problem("cross_entropy", {op.logits}, {});
  problem.rereads = false;
  launch(queue, signature_of(op), cross_entropy_kernel,
         RowLayout::choose(problem, target_of(queue)));
}

Signature signature_of(const CrossEntropyGradient& op) {
  return {"cross_entropy_gradient",
          {{"logits", op.logits, "[M, N]"},
           {"targets", op.targets, "i32 [M]"},
           {"ignore_index", op.ignore_index},
           {"log_sums", op.log_sums, "f32 [M]"},
           {"loss_gradients", op.loss_gradients, "f32 [M]"},
           {"log_sum_gradients", op.log_sum_gradients, "optional f32 [M]"},
           {"logits_gradient", op.logits_gradient, "out [M, N]"}}};
}

void compute_on_host(const CrossEntropyGradient& op) {
  host::for_each_row(op.logits, [&](int64_t row) {
    const host::Row logits = host::row_of(op.logits, row, op.logits.extent(0));
    const int32_t target = element_of<int32_t>(op.targets, row);
    host::Row chances = std::exp(logits - element_of<float>(op.log_sums, row));
    chances /= host::sum_of(chances);
    host::Row gradient(chances.size());
    if (target != op.ignore_index) {
      gradient = chances;
      if (target >= 0 && target < op.logits.extent(1)) {
        gradient[target] -= 1;
      } else {
        gradient = kNan;
      }
      gradient *= element_of<float>(op.loss_gradients, row);
    }
    if (op.log_sum_gradients && element_of<float>(op.log_sum_gradients, row) != 0)
      gradient += chances * element_of<float>(op.log_sum_gradients, row);
    host::store_row(gradient, op.logits_gradient, row);
  });
}

/// The log-sum of large logits is too coarse to normalise them, so their sum is found again.
void cross_entropy_gradient_kernel(const Arguments& arguments, const RowLayout& layout) {
  const Argument logits = arguments["logits"];
  const Argument log_sum_gradients = arguments["log_sum_gradients"];
  RowKernel kernel(layout, {logits});
  kernel.for_each_row([&](I32) {
    const I32 target = kernel.load_int_for_row(arguments["targets"]);
    const Bool is_ignored = target == arguments.integer("ignore_index");
    const F32 log_sum = kernel.load_for_row(arguments["log_sums"]);
    const F32 of_loss = select(is_ignored, 0,
                               select(is_index(target, logits.extent(1)),
                                      kernel.load_for_row(arguments["loss_gradients"]), kNan));
    const F32 of_log_sum = log_sum_gradients ? kernel.load_for_row(log_sum_gradients) : 0;
    const auto weights = [&](const RowPart& part) {
      return part.masked(exp_below(part.load(logits), log_sum), 0);
    };
    const F32 factor = (of_loss + of_log_sum) * reciprocal(kernel.sum(weights));
    kernel.last_sweep([&](const RowPart& part) {
      Elements gradient = weights(part) * factor;
      for (int i = 0; i < std::ssize(gradient); ++i) {
        gradient[i] = select(part.column_of(i) == target, gradient[i] - of_loss, gradient[i]);
        gradient[i] = select(is_ignored & (of_log_sum == 0), 0, gradient[i]);
      }
      part.store(arguments["logits_gradient"], gradient);
    });
  });
}

void launch_kernel(Queue& queue, const CrossEntropyGradient& op) {
  const RowProblem problem("cross_entropy_gradient", {op.logits}, {op.logits_gradient});
  launch(queue, signature_of(op), cross_entropy_gradient_kernel,
         RowLayout::choose(problem, target_of(queue)));
}

}  // namespace

void run(Queue& queue, const CrossEntropy& op) {
  const Validator check(queue, signature_of(op));
  check.that(check["N"] > 0, "'logits' must have columns, but got {}", to_string(op.logits));
  if (check.has_work()) dispatch(queue, op, compute_on_host, launch_kernel);
}

void run(Queue& queue, const CrossEntropyGradient& op) {
  if (Validator(queue, signature_of(op)).has_work())
    dispatch(queue, op, compute_on_host, launch_kernel);
}

void add_cross_entropy_ops(OpList& list) {
  list.add<CrossEntropy>(signature_of);
  list.add<CrossEntropyGradient>(signature_of);
}

}  // namespace quark::ops
