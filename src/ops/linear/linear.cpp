#include "ops/linear/linear.h"

#include "ops/dispatch.h"
#include "ops/validate.h"
#include "quark/ops/modulate.h"

namespace quark::ops {

void detail::run_linear(Queue& queue, std::string_view name, const RoutedLinear& op) {
  const Validator check(name, queue.device(), /*allows_empty=*/true);
  const bool in_kernel = queue.device().info().target.has_value();
  const auto matrix = [&](std::string_view key, const Tensor& tensor, const Shape& shape) {
    Operand operand = check.optional(key, tensor).any_float().shape(shape).contiguous(1);
    return in_kernel ? operand.aligned_rows() : operand;
  };

  check.required("a", op.a).narrow_float();
  matrix("a", op.a, {kAny, kAny});
  const int64_t k = op.a.extent(1);
  check.that(k > 0, "'a' must have columns, but got {}", to_string(op.a));
  check.required("weight", op.weight);
  const bool is_stack = op.weight.rank() == 3;
  check.required("weight", op.weight).shape(is_stack ? Shape{kAny, kAny, k} : Shape{kAny, k});
  const int64_t count = op.matrices();
  const int64_t w = op.weight.extent(-2);
  check.that(count <= 1 || op.weight.stride(0) == w * op.weight.stride(1),
             "the matrices of 'weight' must follow each other, but got {}",
             describe_layout(op.weight));
  if (count > 0) {
    check.required("weight", is_stack ? op.weight.select(0, 0) : op.weight)
        .weight_for(op.a)
        .extent_multiple(0, (op.glu ? 2 : 1) * (in_kernel ? 8 : 1));
  }

  const int64_t n = op.glu ? w / 2 : w;
  check.required("out", op.out);
  matrix("out", op.out, {op.groups ? kAny : op.a.extent(0), n}).apart_from("a", op.a);
  const int64_t m = op.out.extent(0);
  if (!op.groups && is_stack) check.required("weight", op.weight).divides_rows(m);
  check.optional("a_scale", op.a_scale).type(DType::kF32).broadcasts_to({op.a.extent(0)});
  check.optional("weight_scale", op.weight_scale).type(DType::kF32).broadcasts_to({count, w});
  if (op.weight_scale && op.weight_scale.extent(1) > 1)
    matrix("weight_scale", op.weight_scale, {kAny, w});
  matrix("bias", op.bias, {kAny, w}).broadcasts_to({count, w});
  matrix("gate", op.gate, {kAny, n}).divides_rows(m);
  matrix("residual", op.residual, {m, n});
  check.scalar("out_scale", op.out_scale);

  RoutedLinear needed = op;
  if (op.beta == 0) needed.residual = {};
  if (m > 0 && n > 0) dispatch(queue, needed, compute_on_host, launch_kernel);
}

void run(Queue& queue, const Linear& op) { detail::run_linear(queue, "linear", {op}); }

detail::MlpProducts::MlpProducts(Queue& queue, std::string_view name, const Mlp& op, int64_t rows) {
  const Validator check(name, queue.device(), /*allows_empty=*/true);
  check.required("x", op.x).any_float().shape({kAny, kAny});
  check.required("up_weight", op.up_weight).any_float();
  check.required("down_weight", op.down_weight).type(op.up_weight.dtype());
  check.that(op.up_weight.rank() >= 2 && op.down_weight.rank() == op.up_weight.rank() &&
                 op.up_weight.extent(-2) == op.down_weight.extent(-1) * (op.glu ? 2 : 1),
             "'up_weight' must have {} for each column of 'down_weight', but got {} and {}",
             op.glu ? "two rows" : "a row", to_string(op.up_weight), to_string(op.down_weight));
  check.scalar("x_scale", op.x_scale);
  check.scalar("hidden_scale", op.hidden_scale);

  const bool is_fp8 = op.up_weight.dtype() == DType::kE4m3;
  check.that(is_fp8 || !(op.x_scale || op.hidden_scale),
             "'x_scale' and 'hidden_scale' need weights of e4m3, but got {}",
             to_string(op.up_weight));
  Tensor x = op.x;
  if (is_fp8 && x.dtype() != DType::kE4m3) {
    x = queue.scratch(DType::kE4m3, x.shape());
    run(queue, Modulate{.x = op.x, .out_scale = op.x_scale, .out = x});
  }
  // Rows that straddle cache lines are fetched at half the rate.
  const int64_t width = op.down_weight.extent(-1);
  const Tensor hidden = queue.scratch(x.dtype(), {rows, round_up(width, 128 / size_of(x.dtype()))});
  up = {.a = x,
        .weight = op.up_weight,
        .a_scale = op.x_scale,
        .weight_scale = op.up_scale,
        .bias = op.up_bias,
        .activation = op.activation,
        .glu = op.glu,
        .out_scale = op.hidden_scale,
        .constant_weight = op.constant_weights,
        .out = hidden.slice(1, 0, width),
        .fast_accum = op.fast_accum};
  down = {.a = up.out,
          .weight = op.down_weight,
          .a_scale = op.hidden_scale,
          .weight_scale = op.down_scale,
          .bias = op.down_bias,
          .constant_weight = op.constant_weights,
          .fast_accum = op.fast_accum};
}

void run(Queue& queue, const Mlp& op) {
  auto [up, down] = detail::MlpProducts(queue, "mlp", op, op.x.rank() > 0 ? op.x.extent(0) : 0);
  down.gate = op.gate;
  down.residual = op.residual;
  down.out = op.out;
  detail::run_linear(queue, "mlp, going up", {up});
  detail::run_linear(queue, "mlp, going down", {down});
}

}  // namespace quark::ops
