#include "quark/ops/modulate.h"

#include <algorithm>
#include <deque>
#include <string>

#include "ops/define.h"

namespace quark::ops {
namespace {

Signature signature_of(const Modulate& op) {
  return {"modulate",
          {{"x", op.x, "[M, N]"},
           {"bias", op.bias, "optional [groups of M, N]"},
           {"activation", op.activation},
           {"gate", op.gate, "optional [groups of M, N or 1]"},
           {"residual", op.residual, "optional [groups of M, N]"},
           {"out_scale", op.out_scale, "optional f32 [1]"},
           {"out", op.out, "out [M, N]"}}};
}

void compute_on_host(const ModulateSegments& op) {
  for (const Modulate& segment : op.segments) {
    host::for_each_row(segment.x, [&](int64_t row) {
      const auto of = [&](const Tensor& operand) {
        return host::row_of(operand, row, segment.x.extent(0));
      };
      host::Row values = of(segment.x);
      if (segment.bias) values += of(segment.bias);
      host::activate(values, segment.activation);
      if (segment.gate) values *= host::stretched(of(segment.gate), values.size());
      if (segment.residual) values += of(segment.residual);
      host::divide_by(segment.out_scale, values);
      host::store_row(values, segment.out, row);
    });
  }
}

std::string numbered(std::string_view name, int segment) {
  return std::string(name) + std::to_string(segment);
}

void modulate_kernel(const Arguments& arguments, const std::pair<RowLayout, int>& options) {
  const auto& [layout, segments] = options;
  ir::Extents rows;
  for (int i = 0; i < segments; ++i) rows.push_back(arguments[numbered("x", i)].size(0));
  for_each_segment(layout, rows, [&](int segment, I32 block) {
    const auto own = [&](const char* name) { return arguments[numbered(name, segment)]; };
    const Argument x = own("x");
    const Argument bias = own("bias");
    const Argument gate = own("gate");
    const Argument residual = own("residual");
    const Argument out = own("out");

    RowKernel kernel(options.first, {x, bias, gate, residual}, block);
    kernel.for_each_row([&](I32) {
      kernel.last_sweep([&](const RowPart& part) {
        Elements y = bias ? part.load(x) + part.load(bias) : part.load(x);
        y = activate(y, arguments.option<Activation>(numbered("activation", segment)), out.dtype);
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

void launch_kernel(Queue& queue, const ModulateSegments& op) {
  RowProblem problem = problem_of(op.segments.front());
  Signature all{"modulate"};
  std::deque<std::string> names;
  int count = 0;
  for (const Modulate& segment : op.segments) {
    problem.run = std::min(problem.run, problem_of(segment).run);
    for (const Field& field : signature_of(segment).fields)
      all.fields.emplace_back(field).name = names.emplace_back(numbered(field.name, count));
    ++count;
  }
  launch(queue, all, modulate_kernel, {RowLayout::elementwise(problem), count});
}

}  // namespace

void run(Queue& queue, const Modulate& op) { run(queue, ModulateSegments{{op}}); }

void run(Queue& queue, const ModulateSegments& op) {
  require(op.segments.size() <= ModulateSegments::kMost,
          "modulate: there may be {} segments, but got {}", ModulateSegments::kMost,
          op.segments.size());
  ModulateSegments filled;
  for (const Modulate& segment : op.segments) {
    const Validator check(queue, signature_of(segment));
    check("x").shape({kAny, op.segments.front().x.extent(1)});
    if (check.has_work()) filled.segments.push_back(segment);
  }
  if (!filled.segments.empty()) dispatch(queue, filled, compute_on_host, launch_kernel);
}

void add_modulate_ops(OpList& list) { list.add<Modulate>(signature_of); }

}  // namespace quark::ops
