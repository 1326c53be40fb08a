#include <limits>
#include <numbers>

#include "kernels/rows/kernel.h"
#include "ops/launch.h"
#include "ops/softmax/softmax.h"

namespace quark::ops {

using namespace kernels;
using namespace lang;

namespace {

using Limits = std::numeric_limits<float>;

struct LossOptions {
  RowLayout layout;
  int ignore_index;

  bool operator==(const LossOptions&) const = default;
};

/// Subtracting comes first. Folded into the product, it would overflow for masks of -3e38.
F32 exp_below(F32 x, F32 largest) { return exp2((x - largest) * std::numbers::log2e); }

Elements exp_below(const Elements& x, F32 largest) {
  return map(x, [&](F32 value) { return exp_below(value, largest); });
}

/// A row's largest element, and the sum of its exponentials relative to that.
struct Exponentials {
  F32 largest;
  F32 total;
};

Elements merge_exponentials(const Elements& own, int lanes) {
  const F32 largest = max_over_lanes(own[0], lanes);
  return {largest, sum_over_lanes(own[1] * exp_below(own[0], largest), lanes)};
}

/// In one sweep. The largest starts out finite, so that a thread may see nothing but -inf.
Exponentials sum_exponentials(RowKernel& kernel, const Argument& x) {
  F32 largest = Limits::lowest();
  F32 total = 0;
  kernel.sweep(carry(largest, total), [&](const RowPart& part) {
    const Elements values = part.masked(part.load(x), -Limits::infinity());
    const F32 before = largest;
    for (const F32 value : values) largest = max(largest, value);
    total = total * exp_below(before, largest) + sum_of(exp_below(values, largest));
  });
  const Elements of_row =
      kernel.reduce({largest, total}, {merge_exponentials, {Limits::lowest(), 0}});
  return {of_row[0], of_row[1]};
}

void softmax_kernel(const Arguments& arguments, const RowLayout& layout) {
  const Argument x = arguments["x"];
  RowKernel kernel(layout, {x});
  kernel.for_each_row([&](I32) {
    const Exponentials sums = sum_exponentials(kernel, x);
    const F32 factor = reciprocal(sums.total);
    kernel.last_sweep([&](const RowPart& part) {
      part.store(arguments["out"], exp_below(part.load(x), sums.largest) * factor);
    });
  });
}

void softmax_gradient_kernel(const Arguments& arguments, const RowLayout& layout) {
  const Argument out = arguments["out"];
  const Argument gradient = arguments["out_gradient"];
  RowKernel kernel(layout, {out, gradient});
  kernel.for_each_row([&](I32) {
    const F32 expected =
        kernel.sum([&](const RowPart& part) { return part.load(out) * part.load(gradient); });
    kernel.last_sweep([&](const RowPart& part) {
      part.store(arguments["x_gradient"], part.load(out) * (part.load(gradient) - expected));
    });
  });
}

void cross_entropy_kernel(const Arguments& arguments, const LossOptions& options) {
  const Argument logits = arguments["logits"];
  RowKernel kernel(options.layout, {logits});
  kernel.for_each_row([&](I32 row) {
    const I32 target = kernel.load_int_for_row(arguments["targets"]);
    const Bool is_valid = is_index(target, logits.extent(1)) & (row < logits.extent(0));
    const F32 chosen =
        load_float(logits.input().advanced(row, logits.stride(0)) + target, is_valid);
    const Exponentials sums = sum_exponentials(kernel, logits);
    const F32 rest = log2(sums.total) * std::numbers::ln2;
    const F32 loss = select(is_valid, sums.largest - chosen + rest, Limits::quiet_NaN());
    kernel.store_for_row(arguments["losses"], select(target == options.ignore_index, 0, loss));
    if (const Argument to = arguments["log_sums"]) kernel.store_for_row(to, sums.largest + rest);
  });
}

/// The log-sum of large logits is too coarse to normalise them, so their sum is found again.
void cross_entropy_gradient_kernel(const Arguments& arguments, const LossOptions& options) {
  const Argument logits = arguments["logits"];
  const Argument log_sum_gradients = arguments["log_sum_gradients"];
  RowKernel kernel(options.layout, {logits});
  kernel.for_each_row([&](I32) {
    const I32 target = kernel.load_int_for_row(arguments["targets"]);
    const Bool is_ignored = target == options.ignore_index;
    const F32 log_sum = kernel.load_for_row(arguments["log_sums"]);
    const F32 of_loss =
        select(is_ignored, 0,
               select(is_index(target, logits.extent(1)),
                      kernel.load_for_row(arguments["loss_gradients"]), Limits::quiet_NaN()));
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

}  // namespace

void detail::launch_kernel(Queue& queue, const Softmax& op) {
  launch(queue, "softmax", softmax_kernel,
         RowLayout::choose({"softmax", {op.x}, {op.out}}, target_of(queue)),
         {{"x", op.x}, {"out", op.out}});
}

void detail::launch_kernel(Queue& queue, const SoftmaxGradient& op) {
  const RowProblem problem("softmax_gradient", {op.out, op.out_gradient}, {op.x_gradient});
  launch(queue, "softmax_gradient", softmax_gradient_kernel,
         RowLayout::choose(problem, target_of(queue)),
         {{"out", op.out}, {"out_gradient", op.out_gradient}, {"x_gradient", op.x_gradient}});
}

void detail::launch_kernel(Queue& queue, const CrossEntropy& op) {
  RowProblem problem("cross_entropy", {op.logits}, {});
  problem.rereads = false;
  launch(queue, "cross_entropy", cross_entropy_kernel,
         {RowLayout::choose(problem, target_of(queue)), op.ignore_index},
         {{"logits", op.logits},
          {"targets", op.targets},
          {"losses", op.losses},
          {"log_sums", op.log_sums}});
}

void detail::launch_kernel(Queue& queue, const CrossEntropyGradient& op) {
  const RowProblem problem("cross_entropy_gradient", {op.logits}, {op.logits_gradient});
  launch(queue, "cross_entropy_gradient", cross_entropy_gradient_kernel,
         {RowLayout::choose(problem, target_of(queue)), op.ignore_index},
         {{"logits", op.logits},
          {"targets", op.targets},
          {"log_sums", op.log_sums},
          {"loss_gradients", op.loss_gradients},
          {"log_sum_gradients", op.log_sum_gradients},
          {"logits_gradient", op.logits_gradient}});
}

}  // namespace quark::ops
