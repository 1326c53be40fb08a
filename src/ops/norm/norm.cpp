#include "quark/ops/norm.h"
#include "ops/define.h"
#include "ops/rows/reduce.h"

namespace quark::ops {
namespace {

Signature signature_of(const Norm& op) {
  constexpr std::string_view kGroups = "optional [groups of M, N]";
  return {"norm",
          {{"x", op.x, "[M, N]"},
           {"gate", op.gate, kGroups},
           {"residual", op.residual, kGroups},
           {"weight", op.weight, kGroups},
           {"bias", op.bias, kGroups},
           {"scale", op.scale, kGroups},
           {"shift", op.shift, kGroups},
           {"centered", op.centered},
           {"epsilon", op.epsilon, "positive"},
           {"activation", op.activation},
           {"out_scale", op.out_scale, "optional f32 [1]"},
           {"sum", op.sum, "optional out [M, N]"},
           {"out", op.out, "out [M, N]"},
           {"means", op.means, "optional out f32 [M]"},
           {"inverse_deviations", op.inverse_deviations, "optional out f32 [M]"}}};
}

using host::Row;

/// Returns what it multiplied the row by.
float normalise(Row& values, bool centered, float epsilon) {
  if (centered) {
    values -= host::mean_of(values);
    values -= host::mean_of(values);  // What rounding the first mean has left.
  }
  const float factor = host::inverse_rms(values, epsilon);
  values *= factor;
  return factor;
}

void compute_on_host(const Norm& op) {
  host::for_each_row(op.x, [&](int64_t row) {
    const auto of = [&](const Tensor& operand) {
      return host::row_of(operand, row, op.x.extent(0));
    };
    Row values = of(op.x);
    if (op.gate) values *= of(op.gate);
    if (op.residual) values += of(op.residual);
    if (op.sum) host::store_row(values, op.sum, row);
    if (op.means) host::element_of<float>(op.means, row) = op.centered ? host::mean_of(values) : 0;
    const float factor = normalise(values, op.centered, op.epsilon);
    if (op.inverse_deviations) host::element_of<float>(op.inverse_deviations, row) = factor;
    if (op.weight) values *= of(op.weight);
    if (op.bias) values += of(op.bias);
    if (op.scale) values *= 1.0F + of(op.scale);
    if (op.shift) values += of(op.shift);
    host::activate(values, op.activation);
    host::divide_by(op.out_scale, values);
    host::store_row(values, op.out, row);
  });
}

void compute_on_host(const NormGradient& op) {
  const int64_t rows = op.x.extent(0);
  host::ColumnSums for_weight(op.x.extent(1));
  host::ColumnSums for_bias(op.x.extent(1));
  for (int64_t row = 0; row < rows; ++row) {
    Row normalised = host::row_of(op.x, row, rows);
    const float factor = normalise(normalised, op.centered, op.epsilon);
    Row gradient = host::row_of(op.out_gradient, row, rows);
    for_weight.add(gradient * normalised);
    for_bias.add(gradient);
    if (op.weight) gradient *= host::row_of(op.weight, row, rows);
    const float along = host::mean_of(gradient * normalised);
    if (op.centered) gradient -= host::mean_of(gradient);
    host::store_row((gradient - normalised * along) * factor, op.x_gradient, row);
  }
  if (op.weight_gradient) for_weight.store(op.weight_gradient);
  if (op.bias_gradient) for_bias.store(op.bias_gradient);
}

using Input = std::function<Elements(const RowPart&)>;

/// Exact where it can be, so that equal numbers have no variance. A plain product is not, and ptxas
/// would fuse it, unrounded, into each subtraction.
F32 exact_mean(F32 sum, int count) {
  const F32 rough = sum * (1.0 / count);
  return fma(fma(rough, -count, sum), 1.0 / count, rough);
}

/// The mean has a sweep of its own, since a variance from raw squares would cancel. Far from
/// 0 its rounding can exceed the row's spread, so the next sweep finds the mean of what is left.
Input centered(const Input& input, F32 mean) {
  return [=](const RowPart& part) { return part.masked(input(part) - mean, 0); };
}

void norm_kernel(const Arguments& arguments, const RowLayout& layout) {
  const bool is_centered = arguments.option<bool>("centered");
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

  RowKernel kernel(layout, {x, gate, residual, weight, bias, scale, shift});
  const F32 out_factor = output_factor(arguments["out_scale"]);
  kernel.for_each_row([&](I32) {
    const F32 mean = is_centered ? exact_mean(kernel.sum(sum), columns) : 0;
    const Input input = is_centered ? centered(sum, mean) : sum;
    const Elements sums = kernel.sums(is_centered ? 2 : 1, [&](const RowPart& part) {
      const Elements values = input(part);
      return std::vector{values * values, values};
    });
    const F32 rest = is_centered ? exact_mean(sums[1], columns) : 0;
    const F32 factor = inverse_rms(
        is_centered ? exact_mean(sums[0], columns) - rest * rest : sums[0] * (1.0 / columns),
        arguments.scalar("epsilon"));
    if (const Argument to = arguments["means"]) kernel.store_for_row(to, mean + rest);
    if (const Argument to = arguments["inverse_deviations"]) kernel.store_for_row(to, factor);
    kernel.last_sweep([&](const RowPart& part) {
      Elements y = (is_centered ? input(part) - rest : input(part)) * factor;
      if (weight) y = y * part.load(weight);
      if (bias) y = y + part.load(bias);
      if (scale) y = y * (part.load(scale) + 1);
      if (shift) y = y + part.load(shift);
      if (const Argument to = arguments["sum"]) part.store(to, sum(part));
      part.store(out,
                 activate(y, arguments.option<Activation>("activation"), out.dtype) * out_factor);
    });
  });
}

void launch_kernel(Queue& queue, const Norm& op) {
  const RowProblem problem("norm",
                           {op.x, op.gate, op.residual, op.weight, op.bias, op.scale, op.shift},
                           {op.sum, op.out});
  launch(queue, signature_of(op), norm_kernel, RowLayout::choose(problem, target_of(queue)));
}

Signature signature_of(const NormGradient& op) {
  return {
      "norm_gradient",
      {{"x", op.x, "[M, N]"},
       {"weight", op.weight, op.weight_gradient ? "optional [1, N]" : "optional [groups of M, N]"},
       {"out_gradient", op.out_gradient, "[M, N]"},
       {"centered", op.centered},
       {"epsilon", op.epsilon, "positive"},
       {"x_gradient", op.x_gradient, "out [M, N]"},
       {"weight_gradient", op.weight_gradient, "optional out [1, N]"},
       {"bias_gradient", op.bias_gradient, "optional out [1, N]"}}};
}

/// It finds the row's statistics again, which costs no traffic.
void norm_gradient_kernel(const Arguments& arguments, const RowLayout& layout) {
  const bool is_centered = arguments.option<bool>("centered");
  const Argument x = arguments["x"];
  const Argument out_gradient = arguments["out_gradient"];
  const Argument weight = arguments["weight"];
  const Argument weight_sums = arguments["weight_sums"];
  const Argument bias_sums = arguments["bias_sums"];
  const Input raw = [&](const RowPart& part) { return part.load(x); };
  const Input weighted = [&](const RowPart& part) {
    return weight ? part.load(out_gradient) * part.load(weight) : part.load(out_gradient);
  };

  RowKernel kernel(layout, {x, out_gradient, weight});
  if (weight_sums) kernel.sum_columns_into(weight_sums);
  if (bias_sums) kernel.sum_columns_into(bias_sums);
  kernel.for_each_row([&](I32) {
    const Input input = is_centered ? centered(raw, exact_mean(kernel.sum(raw), x.extent(1))) : raw;
    const Elements sums = kernel.sums(is_centered ? 4 : 2, [&](const RowPart& part) {
      const Elements values = input(part);
      const Elements gradient = weighted(part);
      return std::vector{values * values, values * gradient, gradient, values};
    });
    Elements means = sums * (1.0 / x.extent(1));
    if (is_centered) {
      means[3] = exact_mean(sums[3], x.extent(1));
      means[0] = exact_mean(sums[0], x.extent(1)) - means[3] * means[3];
      means[1] = means[1] - means[2] * means[3];
    }
    const F32 factor = inverse_rms(means[0], arguments.scalar("epsilon"));
    const F32 along = means[1] * factor * factor;
    kernel.last_sweep([&](const RowPart& part) {
      const Elements values = is_centered ? input(part) - means[3] : input(part);
      const Elements incoming = part.load(out_gradient);
      const Elements gradient = is_centered ? weighted(part) - means[2] : weighted(part);
      if (weight_sums) kernel.add_to_columns(weight_sums, part, incoming * (values * factor));
      if (bias_sums) kernel.add_to_columns(bias_sums, part, incoming);
      part.store(arguments["x_gradient"], (gradient - values * along) * factor);
    });
  });
}

void launch_kernel(Queue& queue, const NormGradient& op) {
  RowProblem problem("norm_gradient", {op.x, op.out_gradient, op.weight}, {op.x_gradient});
  problem.column_sums = (op.weight_gradient ? 1 : 0) + (op.bias_gradient ? 1 : 0);
  const RowLayout layout = RowLayout::choose(problem, target_of(queue));
  const auto sums_for = [&](const Tensor& gradient) {
    return gradient
               ? queue.scratch(DType::kF32, {ceil_div(problem.rows, layout.turns), problem.columns})
               : Tensor();
  };
  const Tensor weight_sums = sums_for(op.weight_gradient);
  const Tensor bias_sums = sums_for(op.bias_gradient);
  launch(queue,
         signature_of(op).with(
             {{"weight_sums", weight_sums, "[M, N]"}, {"bias_sums", bias_sums, "[M, N]"}}),
         norm_gradient_kernel, layout);
  if (weight_sums) run(queue, ColumnTotals{weight_sums, op.weight_gradient});
  if (bias_sums) run(queue, ColumnTotals{bias_sums, op.bias_gradient});
}

}  // namespace

void run(Queue& queue, const Norm& op) {
  if (Validator(queue, signature_of(op)).has_work())
    dispatch(queue, op, compute_on_host, launch_kernel);
}

void run(Queue& queue, const NormGradient& op) {
  const Validator check(queue, signature_of(op));
  if (op.x.element_count() > 0) return dispatch(queue, op, compute_on_host, launch_kernel);
  for (const Tensor& of_no_rows : {op.weight_gradient, op.bias_gradient}) {
    if (of_no_rows) run(queue, ColumnTotals{op.x, of_no_rows});
  }
}

void add_norm_ops(OpList& list) {
  list.add<Norm>(signature_of);
  list.add<NormGradient>(signature_of);
  add_column_totals(list);
}

}  // namespace quark::ops
