#include "quark/ops/softmax.h"

#include "kernels/rows/exponentials.h"
#include "ops/define.h"

namespace quark::ops {
namespace {

Signature signature_of(const Softmax& op) {
  return {.op = "softmax",
          .fields = {{"x", op.x, "[M, N]"}, {"out", op.out, "out in_place [M, N]"}},
          .doc = "The softmax over the last axis."};
}

void compute_on_host(const Softmax& op) {
  host::for_each_row(op.x, [&](int64_t row) {
    const host::Row x = host::row_of(op.x, row, op.x.extent(0));
    const host::Row weights = std::exp(x - x.max());
    host::store_row(weights / host::sum_of(weights), op.out, row);
  });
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

void launch_kernel(Queue& queue, const Softmax& op) {
  launch(queue, signature_of(op), softmax_kernel,
         RowLayout::choose({"softmax", {op.x}, {op.out}}, target_of(queue)));
}

Signature signature_of(const SoftmaxGradient& op) {
  return {"softmax_gradient",
          {{"out", op.out, "[M, N]"},
           {"out_gradient", op.out_gradient, "[M, N]"},
           {"x_gradient", op.x_gradient, "out [M, N]"}}};
}

void compute_on_host(const SoftmaxGradient& op) {
  host::for_each_row(op.out, [&](int64_t row) {
    const host::Row out = host::row_of(op.out, row, op.out.extent(0));
    const host::Row gradient = host::row_of(op.out_gradient, row, op.out.extent(0));
    host::store_row(out * (gradient - host::sum_of(out * gradient)), op.x_gradient, row);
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

void launch_kernel(Queue& queue, const SoftmaxGradient& op) {
  const RowProblem problem("softmax_gradient", {op.out, op.out_gradient}, {op.x_gradient});
  launch(queue, signature_of(op), softmax_gradient_kernel,
         RowLayout::choose(problem, target_of(queue)));
}

}  // namespace

void run(Queue& queue, const Softmax& op) {
  if (Validator(queue, signature_of(op)).has_work())
    dispatch(queue, op, compute_on_host, launch_kernel);
}

void run(Queue& queue, const SoftmaxGradient& op) {
  if (Validator(queue, signature_of(op)).has_work())
    dispatch(queue, op, compute_on_host, launch_kernel);
}

void add_softmax_ops(OpList& list) {
  list.add<Softmax>(signature_of);
  list.add<SoftmaxGradient>(signature_of);
}

}  // namespace quark::ops
