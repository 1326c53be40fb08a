#include "ops/qkv/qkv.h"

#include "ops/define.h"

namespace quark::ops {

Signature detail::signature_of(const Qkv& op) {
  Signature signature =
      signature_of(op.projection)
          .named("qkv")
          .with({{"out", op.projection.out, "optional"},
                 {"keys", op.keys, "out mma aligned [P, Hkv, T, D]"},
                 {"values", op.values, "out mma strided [P, Hkv, T, D]"},
                 {"queries", op.queries, "optional out mma aligned [M, *]"},
                 {"pages", op.pages, "i32 [worlds]"},
                 {"token_angles", op.token_angles, "f32 aligned [T, *]"},
                 {"world_angles", op.world_angles, "f32 aligned [*, *]"},
                 {"query_scale", op.query_scale},
                 {"key_scale", op.key_scale},
                 {"first_values", op.first_values,
                  op.value_mix ? "aligned [M, *]" : "optional aligned [M, *]"},
                 {"value_mix", op.value_mix, "optional f32 [1]"},
                 {"value_scales", op.value_scales, "optional f32 aligned [1, *]"}});
  signature.dynamic = "";
  signature.allows_empty = false;
  return signature;
}

void run(Queue& queue, const Qkv& op) {
  const Validator check(queue, detail::signature_of(op));
  detail::check_gemm(check, op.projection);
  const int64_t size = check["D"];
  const int64_t key_columns = check["Hkv"] * size;
  check.head_size(size);
  check.that(check["M"] == check["worlds"] * check["T"],
             "'a' must have a row for each of {} x {} tokens, but got {}", check["worlds"],
             check["T"], check["M"]);
  check("values").any_float().pages();
  check("queries").extent_multiple(1, size).apart_from("a", op.projection.a);
  check("weight").shape({(op.queries ? op.queries.extent(1) : 0) + 2 * key_columns, check["K"]});
  check("token_angles").shape({kAny, size / 2});
  check("world_angles").shape({check["worlds"], size / 2});
  check("first_values")
      .type(queue.device().activation_type(DType::kBf16))
      .shape({kAny, key_columns});
  check("value_scales").shape({1, key_columns});

  Qkv whole = op;
  whole.projection.constant_weight = true;
  dispatch(queue, whole, detail::compute_on_host, detail::launch_kernel);
}

void add_qkv_ops(OpList& list) { list.add<Qkv>(detail::signature_of); }

}  // namespace quark::ops
