// The engine fuses these into its products. Alone, they are other ops on views.
#include "quark/ops/frames.h"

#include <cmath>

#include "ops/attention/attention.h"
#include "ops/rows/validate.h"
#include "quark/ops/copy.h"
#include "quark/ops/modulate.h"
#include "runtime/device.h"

namespace quark::ops {

void run(Queue& queue, const FrameAttention& op) {
  const Validator check("frame_attention", queue.device(), /*allows_empty=*/true);
  check.required("queries", op.queries).type(queue.device().activation_type(DType::kBf16));
  check.required("keys", op.keys).shape({kAny, kAny, kAny, kAny});
  check.required("out", op.out).shape(op.queries.shape());
  if (op.out.element_count() == 0) return;
  run(queue, Attention{.queries = op.queries,
                       .keys = op.keys,
                       .values = op.values,
                       .segments = op.segments,
                       .scale = op.scale.value_or(1 / std::sqrt(op.keys.extent(3))),
                       .out = op.out,
                       .keeps_maximum = !op.bounded});
}

void run(Queue& queue, const KvCacheUpdate& op) {
  const Validator check("kv_cache_update", queue.device(), /*allows_empty=*/true);
  check.required("pages", op.pages).type(DType::kI32).shape({kAny});
  check.required("key_cache", op.key_cache).any_float().shape({kAny, kAny, kAny, kAny}).aligned(1);
  const Shape& cache = op.key_cache.shape();
  check.required("value_cache", op.value_cache).any_float().shape(cache).aligned(1);
  const int64_t worlds = op.pages.extent(0);
  check.required("keys", op.keys).any_float().shape({worlds * cache[2], cache[1] * cache[3]});
  check.required("values", op.values).any_float().shape(op.keys.shape());
  if (op.keys.element_count() == 0) return;

  const auto write = [&](const Tensor& rows, const Tensor& to) {
    const Tensor by_head =
        rows.reshape({worlds, cache[2], cache[1], cache[3]}).permute({0, 2, 1, 3});
    const Tensor pages = queue.scratch(to.dtype(), by_head.shape());
    run(queue, Copy{.from = by_head, .to = pages});
    run(queue, CopyRows{.from = pages, .to = to, .to_rows = op.pages});
  };
  write(op.keys, op.key_cache);
  write(op.values, op.value_cache);
}

void run(Queue& queue, const ValueResidual& op) {
  const RowValidator check("value_residual", queue.device(), "values", op.values);
  check.matrix("first_values", op.first_values);
  check.required("mix", op.mix).any_float().shape({1});
  check.matrix("out", op.out);

  const Tensor difference = queue.scratch(DType::kF32, op.values.shape());
  run(queue, Combine{op.first_values, Operator::kSubtract, op.values, difference});
  run(queue, EulerStep{op.values, difference, op.mix, op.out});
}

void run(Queue& queue, const EulerStep& op) {
  const RowValidator check("euler_step", queue.device(), "x", op.x);
  check.matrix("velocity", op.velocity);
  check.required("step", op.step).any_float().shape({kAny}).divides_rows(check.rows);
  check.matrix("out", op.out);

  run(queue, Modulate{.x = op.velocity,
                      .gate = op.step.reshape({op.step.extent(0), 1}),
                      .residual = op.x,
                      .out = op.out});
}

}  // namespace quark::ops
