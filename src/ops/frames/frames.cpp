// The engine fuses these into its GEMMs. Alone, they are other ops on views.
#include "quark/ops/frames.h"

#include "ops/define.h"
#include "quark/ops/copy.h"
#include "quark/ops/modulate.h"

namespace quark::ops {
namespace {

Signature signature_of(const KvCacheUpdate& op) {
  return {"kv_cache_update",
          {{"keys", op.keys, "strided [M, N]"},
           {"values", op.values, "strided [M, N]"},
           {"pages", op.pages, "i32 [W]"},
           {"key_cache", op.key_cache, "out aligned_rows [P, Hkv, T, D]"},
           {"value_cache", op.value_cache, "out aligned_rows [P, Hkv, T, D]"}}};
}

Signature signature_of(const ValueResidual& op) {
  return {"value_residual",
          {{"values", op.values, "[M, N]"},
           {"first_values", op.first_values, "[M, N]"},
           {"mix", op.mix, "[1]"},
           {"out", op.out, "out [M, N]"}}};
}

Signature signature_of(const EulerStep& op) {
  return {"euler_step",
          {{"x", op.x, "[M, N]"},
           {"velocity", op.velocity, "[M, N]"},
           {"step", op.step, "[groups of M]"},
           {"out", op.out, "out [M, N]"}}};
}

}  // namespace

void run(Queue& queue, const KvCacheUpdate& op) {
  const Validator check(queue, signature_of(op));
  const Shape& cache = op.key_cache.shape();
  const int64_t worlds = check["W"];
  check("keys").shape({worlds * cache[2], cache[1] * cache[3]});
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
  const Validator check(queue, signature_of(op));
  const Tensor difference = queue.scratch(DType::kF32, op.values.shape());
  run(queue, Combine{op.first_values, Operator::kSubtract, op.values, difference});
  run(queue, EulerStep{op.values, difference, op.mix, op.out});
}

void run(Queue& queue, const EulerStep& op) {
  const Validator check(queue, signature_of(op));
  run(queue, Modulate{.x = op.velocity,
                      .gate = op.step.reshape({op.step.extent(0), 1}),
                      .residual = op.x,
                      .out = op.out});
}

void add_frames_ops(OpList& list) {
  list.add<KvCacheUpdate>(signature_of);
  list.add<ValueResidual>(signature_of);
  list.add<EulerStep>(signature_of);
}

}  // namespace quark::ops
