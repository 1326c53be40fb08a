#include "kernels/rows/kernel.h"
#include "ops/launch.h"
#include "ops/norm/norm.h"
#include "ops/rows/output.h"
#include "ops/rows/reduce.h"

namespace quark::ops {

using namespace kernels;
using namespace lang;

namespace {

struct Options {
  RowLayout layout;
  bool centered;
  float epsilon;
  Activation activation = Activation::kNone;

  bool operator==(const Options&) const = default;
};

using Input = std::function<Elements(const RowPart&)>;

/// Exact where it can be, so that equal numbers have no variance. A plain product is not, and ptxas
/// would fuse it, unrounded, into each subtraction.
F32 exact_mean(F32 sum, int count) {
  const F32 rough = sum * (1.0 / count);
  return fma(fma(rough, -count, sum), 1.0 / count, rough);
}

/// The mean has a sweep of its own, since a variance from raw squares would cancel. Far from
/// 0 its rounding can exceed the row's spread, so the next sweep finds the mean of what is left.
Input centered(RowKernel& kernel, const Input& input, int columns) {
  const F32 mean = exact_mean(kernel.sum(input), columns);
  return [=](const RowPart& part) { return part.masked(input(part) - mean, 0); };
}

void norm_kernel(const Arguments& arguments, const Options& options) {
  const Argument x = arguments["x"];
  const Argument gate = arguments["gate"];
  const Argument residual = arguments["residual"];
  const Argument weight = arguments["weight"];
  const Argument bias = arguments["bias"];
  const Argument scale = arguments["scale"];
  const Argument shift = arguments["shift"];
  const Argument out = arguments["out"];
  const int columns = x.extent(1);
  const Input sum = [&](const RowPart& part) {
    const Elements term = gate ? part.load(x) * part.load(gate) : part.load(x);
    return residual ? term + part.load(residual) : term;
  };

  RowKernel kernel(options.layout, {x, gate, residual, weight, bias, scale, shift});
  const F32 out_factor = output_factor(arguments["out_scale"]);
  kernel.for_each_row([&](I32) {
    const Input input = options.centered ? centered(kernel, sum, columns) : sum;
    const Elements sums = kernel.sums(options.centered ? 2 : 1, [&](const RowPart& part) {
      const Elements values = input(part);
      return std::vector{values * values, values};
    });
    const F32 rest = options.centered ? exact_mean(sums[1], columns) : 0;
    const F32 factor = inverse_rms(
        options.centered ? exact_mean(sums[0], columns) - rest * rest : sums[0] * (1.0 / columns),
        options.epsilon);
    kernel.last_sweep([&](const RowPart& part) {
      Elements y = (options.centered ? input(part) - rest : input(part)) * factor;
      if (weight) y = y * part.load(weight);
      if (bias) y = y + part.load(bias);
      if (scale) y = y * (part.load(scale) + 1);
      if (shift) y = y + part.load(shift);
      if (const Argument to = arguments["sum"]) part.store(to, sum(part));
      part.store(out, activate(y, options.activation, out.dtype) * out_factor);
    });
  });
}

/// It finds the row's statistics again, which costs no traffic.
void norm_gradient_kernel(const Arguments& arguments, const Options& options) {
  const Argument x = arguments["x"];
  const Argument out_gradient = arguments["out_gradient"];
  const Argument weight = arguments["weight"];
  const Argument weight_sums = arguments["weight_sums"];
  const Argument bias_sums = arguments["bias_sums"];
  const Input raw = [&](const RowPart& part) { return part.load(x); };
  const Input weighted = [&](const RowPart& part) {
    return weight ? part.load(out_gradient) * part.load(weight) : part.load(out_gradient);
  };

  RowKernel kernel(options.layout, {x, out_gradient, weight});
  if (weight_sums) kernel.sum_columns_into(weight_sums);
  if (bias_sums) kernel.sum_columns_into(bias_sums);
  kernel.for_each_row([&](I32) {
    const Input input = options.centered ? centered(kernel, raw, x.extent(1)) : raw;
    const Elements sums = kernel.sums(options.centered ? 4 : 2, [&](const RowPart& part) {
      const Elements values = input(part);
      const Elements gradient = weighted(part);
      return std::vector{values * values, values * gradient, gradient, values};
    });
    Elements means = sums * (1.0 / x.extent(1));
    if (options.centered) {
      means[3] = exact_mean(sums[3], x.extent(1));
      means[0] = exact_mean(sums[0], x.extent(1)) - means[3] * means[3];
      means[1] = means[1] - means[2] * means[3];
    }
    const F32 factor = inverse_rms(means[0], options.epsilon);
    const F32 along = means[1] * factor * factor;
    kernel.last_sweep([&](const RowPart& part) {
      const Elements values = options.centered ? input(part) - means[3] : input(part);
      const Elements incoming = part.load(out_gradient);
      const Elements gradient = options.centered ? weighted(part) - means[2] : weighted(part);
      if (weight_sums) kernel.add_to_columns(weight_sums, part, incoming * (values * factor));
      if (bias_sums) kernel.add_to_columns(bias_sums, part, incoming);
      part.store(arguments["x_gradient"], (gradient - values * along) * factor);
    });
  });
}

}  // namespace

void detail::launch_kernel(Queue& queue, const Norm& op) {
  const RowProblem problem("norm",
                           {op.x, op.gate, op.residual, op.weight, op.bias, op.scale, op.shift},
                           {op.sum, op.out});
  launch(queue, "norm", norm_kernel,
         {RowLayout::choose(problem, target_of(queue)), op.centered, op.epsilon, op.activation},
         {{"x", op.x},
          {"gate", op.gate},
          {"residual", op.residual},
          {"weight", op.weight},
          {"bias", op.bias},
          {"scale", op.scale},
          {"shift", op.shift},
          {"out_scale", op.out_scale},
          {"sum", op.sum},
          {"out", op.out}});
}

void detail::launch_kernel(Queue& queue, const NormGradient& op) {
  RowProblem problem("norm_gradient", {op.x, op.out_gradient, op.weight}, {op.x_gradient});
  problem.column_sums = (op.weight_gradient ? 1 : 0) + (op.bias_gradient ? 1 : 0);
  const RowLayout layout = RowLayout::choose(problem, target_of(queue));
  const auto sums_for = [&](const Tensor& gradient) {
    return gradient ? queue.scratch(DType::kF32, {layout.teams(problem.rows), problem.columns})
                    : Tensor();
  };
  const Tensor weight_sums = sums_for(op.weight_gradient);
  const Tensor bias_sums = sums_for(op.bias_gradient);
  launch(queue, "norm_gradient", norm_gradient_kernel, {layout, op.centered, op.epsilon},
         {{"x", op.x},
          {"out_gradient", op.out_gradient},
          {"weight", op.weight},
          {"x_gradient", op.x_gradient},
          {"weight_sums", weight_sums},
          {"bias_sums", bias_sums}});
  if (weight_sums) run(queue, ColumnTotals{weight_sums, op.weight_gradient});
  if (bias_sums) run(queue, ColumnTotals{bias_sums, op.bias_gradient});
}

}  // namespace quark::ops
