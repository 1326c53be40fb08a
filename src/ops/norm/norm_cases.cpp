#include "ops/activation.h"
#include "ops/cases/presets.h"
#include "ops/cases/shapes.h"
#include "ops/gemm/gemm.h"
#include "quark/ops/norm.h"

namespace quark::ops {
namespace {

struct NormSpec {
  static constexpr std::string_view kOp = "norm";

  Rows rows;
  DType out = rows.dtype;
  bool centered = false;
  int64_t gates = 0;  // How many groups of rows have their own.
  int64_t weights = 1;
  int64_t biases = 0;
  int64_t scales = 0;
  bool residual = false;  // It is updated in place.
  Activation activation = kNone;
  Distribution values = bell(0, 3);

  double arithmetic_error() const { return error_of(activation, out); }
  bool runs_on(const ir::Target& target) const { return can_store(out, target); }
  Work work() const { return rows.work((residual ? 3 : 1) * size_of(rows.dtype) + size_of(out)); }

  Norm build(Operands& make) const {
    const Tensor sum = residual ? make.updated("sum", rows.dtype, {rows.m, rows.n}) : Tensor();
    return {.x = rows.input(make, values),
            .gate = rows.groups(make, gates, 1),
            .residual = sum,
            .weight = rows.groups(make, weights, 1),
            .bias = rows.groups(make, biases, 0),
            .scale = rows.groups(make, scales, 0),
            .shift = rows.groups(make, scales, 0),
            .centered = centered,
            .activation = activation,
            .out_scale = out_scale_for(make, out),
            .sum = sum,
            .out = rows.output(make, "out", out)};
  }
};

struct GradientSpec {
  static constexpr std::string_view kOp = "norm_gradient";

  Rows rows;
  bool centered = false;  // And has a bias.
  bool weight = true;

  Work work() const { return rows.work(3 * size_of(rows.dtype)); }

  NormGradient build(Operands& make) const {
    const auto gradient = [&](bool is_wanted, const char* name) {
      return is_wanted ? make.output(name, kF32, {1, rows.n}) : Tensor();
    };
    return {.x = rows.input(make, bell(1, 3)),
            .weight = rows.groups(make, weight ? 1 : 0, 1),
            .out_gradient = rows.input(make, bell(0.5, 1)),
            .centered = centered,
            .x_gradient = rows.output(make, "x_gradient", rows.dtype),
            .weight_gradient = gradient(weight, "weight_gradient"),
            .bias_gradient = gradient(centered, "bias_gradient")};
  }
};

NormSpec head(int64_t m, int64_t n) {
  return {.rows = {m, n, kF32}, .out = kBf16, .biases = 1, .activation = kSilu};
}

NormSpec adaptive(const Rows& rows, int64_t groups) {
  return {.rows = rows, .out = kE4m3, .gates = groups, .scales = groups, .residual = true};
}

}  // namespace

void add_norm_cases(CaseList& list) {
  for (const waypoint::Preset& preset : waypoint::kPresets)
    list.add(kProduction, preset.label("head"), head(preset.tokens(), waypoint::kWidth));
  for (const Rows& rows : kReductionShapes) {
    list.add(kProduction, rows.label("rows"), NormSpec{rows});
    list.add(kProduction, rows.label("rows"), GradientSpec{rows});
  }
  list.add(kProduction, "layer", GradientSpec{{1024, 4096}, /*centered=*/true});
  list.add(kProduction, "adaptive_3072", adaptive({2520, 3072}, 1));

  const auto add = list.adder<NormSpec>(kSmall);
  add("head", head(32, 256));
  add("adaptive_fp8", adaptive({6, 528}, 2));
  add("ragged", {.rows = {21, 328, kBf16, 8}, .out = kF32, .weights = 3, .biases = 3});
  add("long", {.rows = {2, 8200, kF16}, .residual = true});
  add("odd_layer", {.rows = {37, 7, kF32}, .centered = true, .biases = 1, .values = bell(3, 1)});
  add("below_epsilon", {.rows = {4, 64}, .weights = 0, .values = bell(0, 1e-4)});
  add("empty", {.rows = {0, 64}});

  list.add(kSmall, "begin_norm/ragged", {}, kElementwiseError, [](Operands& make) {
    const Rows rows{22, 168, kF32};
    return BeginNorm{rows.input(make), rows.groups(make, 2, 1), rows.output(make, "next_a", kBf16),
                     make.square_sums("next_squares", kF32, square_sums_shape(rows.m, rows.n))};
  });

  list.add(kSmall, "ragged", GradientSpec{{45, 72, kBf16, 8}});
  list.add(kSmall, "long_layer", GradientSpec{{3, 2056}, /*centered=*/true});
  list.add(kSmall, "odd", GradientSpec{.rows = {5, 33, kF32}, .weight = false});
}

}  // namespace quark::ops
