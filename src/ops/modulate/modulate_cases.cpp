#include "ops/cases/shapes.h"
#include "quark/ops/modulate.h"

namespace quark::ops {
namespace {

struct ModulateSpec {
  static constexpr std::string_view kOp = "modulate";

  Rows rows;
  DType out = rows.dtype;
  Activation activation = kNone;
  int64_t biases = 0;  // How many groups of rows have their own.
  int64_t gates = 0;
  bool residual = false;
  std::vector<int64_t> further_rows;  // Of other segments.

  double arithmetic_error() const { return error_of(activation, out); }
  bool runs_on(const ir::Target& target) const { return can_store(out, target); }
  Work work() const {
    const int inputs = 1 + (gates == rows.m ? 1 : 0) + (residual ? 1 : 0);
    return rows.work(inputs * size_of(rows.dtype) + size_of(out));
  }

  ModulateSegments build(Operands& make) const {
    ModulateSegments op{{segment(rows, make)}};
    for (const int64_t count : further_rows) {
      op.segments.push_back(segment({count, rows.n, rows.dtype, rows.gap + 4}, make));
    }
    return op;
  }

  Modulate segment(const Rows& own, Operands& make) const {
    return {.x = own.input(make, bell(0, 2)),
            .bias = own.groups(make, biases, 0),
            .activation = activation,
            .gate = own.groups(make, gates, 1),
            .residual = residual ? own.input(make) : Tensor(),
            .out_scale = out_scale_for(make, out),
            .out = own.output(make, "out", out)};
  }
};

}  // namespace

void add_modulate_cases(CaseList& list) {
  const auto add = list.adder<ModulateSpec>(kSmall);
  const auto add_production = list.adder<ModulateSpec>(kProduction);
  add_production("gelu_fp8", {.rows = {512, 4304}, .out = kE4m3, .activation = kGelu, .biases = 1});
  add_production("swiglu_fp8",
                 {.rows = {1024, 8192}, .out = kE4m3, .activation = kSilu, .gates = 1024});
  add_production("gated_residual",
                 {.rows = {2520, 3072}, .biases = 1, .gates = 1, .residual = true});
  add("geglu_fp8", {.rows = {3, 272}, .out = kE4m3, .activation = kGelu, .gates = 3});
  add("long", {.rows = {2, 4304, kF16, 8}, .out = kF32, .activation = kGelu, .biases = 2});
  add("odd", {.rows = {7, 1, kF32}, .activation = kSilu, .gates = 1, .residual = true});
  add("segments",
      {.rows = {9, 200}, .biases = 1, .gates = 1, .residual = true, .further_rows = {1, 16}});
  add("empty_segment", {.rows = {0, 24}, .biases = 1, .further_rows = {2}});
}

}  // namespace quark::ops
