#include <algorithm>
#include <string>

#include "kernels/rows/kernel.h"
#include "ops/launch.h"
#include "ops/modulate/modulate.h"
#include "ops/rows/output.h"

namespace quark::ops {

using namespace kernels;
using namespace lang;

namespace {

struct Options {
  RowLayout layout;
  std::vector<int> rows;  // Of each segment.
  std::vector<Activation> activations;

  bool operator==(const Options&) const = default;
};

std::string numbered(const char* name, int segment) { return name + std::to_string(segment); }

void modulate_kernel(const Arguments& arguments, const Options& options) {
  for_each_segment(options.layout, options.rows, [&](int segment, I32 block) {
    const auto own = [&](const char* name) { return arguments[numbered(name, segment)]; };
    const Argument x = own("x");
    const Argument bias = own("bias");
    const Argument gate = own("gate");
    const Argument residual = own("residual");
    const Argument out = own("out");

    RowKernel kernel(options.layout, {x, bias, gate, residual}, block);
    kernel.for_each_row([&](I32) {
      kernel.last_sweep([&](const RowPart& part) {
        Elements y = bias ? part.load(x) + part.load(bias) : part.load(x);
        y = activate(y, options.activations[segment], out.dtype);
        if (gate) y = y * part.load(gate);
        if (residual) y = y + part.load(residual);
        part.store(out, y * output_factor(own("out_scale")));
      });
    });
  });
}

RowProblem problem_of(const Modulate& op) {
  const bool has_wide_gate = op.gate && op.gate.extent(1) > 1;
  return {"modulate", {op.x, op.bias, has_wide_gate ? op.gate : Tensor(), op.residual}, {op.out}};
}

}  // namespace

void detail::launch_kernel(Queue& queue, const ModulateSegments& op) {
  Options options;
  RowProblem problem = problem_of(op.segments.front());
  for (const Modulate& segment : op.segments) {
    const RowProblem own = problem_of(segment);
    problem.run = std::min(problem.run, own.run);
    options.rows.push_back(own.rows);
    options.activations.push_back(segment.activation);
  }
  options.layout = RowLayout::elementwise(problem);

  std::vector<Modulate> all = op.segments;
  all.resize(ModulateSegments::kMost);
  const Modulate &a = all[0], &b = all[1], &c = all[2];
  // clang-format off
  launch(queue, "modulate", modulate_kernel, options,
         {{"x0", a.x},                 {"x1", b.x},                 {"x2", c.x},
          {"bias0", a.bias},           {"bias1", b.bias},           {"bias2", c.bias},
          {"gate0", a.gate},           {"gate1", b.gate},           {"gate2", c.gate},
          {"residual0", a.residual},   {"residual1", b.residual},   {"residual2", c.residual},
          {"out_scale0", a.out_scale}, {"out_scale1", b.out_scale}, {"out_scale2", c.out_scale},
          {"out0", a.out},             {"out1", b.out},             {"out2", c.out}});
  // clang-format on
}

}  // namespace quark::ops
