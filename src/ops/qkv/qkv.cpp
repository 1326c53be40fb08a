#include "ops/qkv/qkv.h"

#include "ops/dispatch.h"
#include "ops/validate.h"

namespace quark::ops {

void run(Queue& queue, const Qkv& op) {
  const Validator check("qkv", queue.device());
  check.product(op);
  check.required("keys", op.keys).product_type().shape({kAny, kAny, kAny, kAny}).aligned();
  check.required("values", op.values).product_type().any_float().shape(op.keys.shape()).pages();
  check.required("pages", op.pages).type(DType::kI32).shape({kAny});

  const int64_t m = op.a.extent(0);
  const int64_t k = op.a.extent(1);
  const int64_t worlds = op.pages.extent(0);
  const int64_t tokens = op.keys.extent(2);
  const int64_t head_size = op.keys.extent(3);
  const int64_t key_columns = op.keys.extent(1) * head_size;
  check.head_size(head_size);
  check.that(m == worlds * tokens, "'a' must have a row for each of {} x {} tokens, but got {}",
             worlds, tokens, m);

  check.optional("queries", op.queries)
      .product_type()
      .shape({m, kAny})
      .extent_multiple(1, head_size)
      .aligned()
      .apart_from("a", op.a);
  const int64_t n = (op.queries ? op.queries.extent(1) : 0) + 2 * key_columns;
  check.required("weight", op.weight).shape({n, k});
  check.required("token_angles", op.token_angles)
      .type(DType::kF32)
      .shape({tokens, head_size / 2})
      .aligned();
  check.required("world_angles", op.world_angles)
      .type(DType::kF32)
      .shape({worlds, head_size / 2})
      .aligned();
  check.optional("first_values", op.first_values)
      .type(queue.device().activation_type(DType::kBf16))
      .shape({m, key_columns})
      .aligned();
  check.optional("value_mix", op.value_mix).type(DType::kF32).shape({1});
  check.optional("value_scales", op.value_scales).row_groups(1, key_columns);
  check.that(op.first_values || !op.value_mix, "'value_mix' needs 'first_values', but got nothing");

  dispatch(queue, op, detail::compute_on_host, detail::launch_kernel);
}

}  // namespace quark::ops
