#include "ops/modulate/modulate.h"

#include "ops/dispatch.h"
#include "ops/rows/on_host.h"
#include "ops/rows/validate.h"

namespace quark::ops {

void run(Queue& queue, const Modulate& op) { run(queue, ModulateSegments{{op}}); }

void run(Queue& queue, const ModulateSegments& op) {
  require(op.segments.size() <= ModulateSegments::kMost,
          "modulate: there may be {} segments, but got {}", ModulateSegments::kMost,
          op.segments.size());
  ModulateSegments filled;
  for (const Modulate& segment : op.segments) {
    const RowValidator check("modulate", queue.device(), "x", segment.x);
    check.required("x", segment.x).shape({kAny, op.segments.front().x.extent(1)});
    check.groups("bias", segment.bias);
    const bool has_narrow_gate = segment.gate.rank() == 2 && segment.gate.extent(1) == 1;
    check.groups("gate", segment.gate, has_narrow_gate ? 1 : check.columns);
    check.groups("residual", segment.residual);
    check.scalar("out_scale", segment.out_scale);
    check.matrix("out", segment.out);
    if (!check.is_empty()) filled.segments.push_back(segment);
  }

  if (!filled.segments.empty())
    dispatch(queue, filled, detail::compute_on_host, detail::launch_kernel);
}

void detail::compute_on_host(const ModulateSegments& op) {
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

}  // namespace quark::ops
