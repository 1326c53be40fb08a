#include "ops/attention/attention.h"

#include <cmath>

#include "ops/dispatch.h"
#include "ops/launch.h"
#include "ops/validate.h"

namespace quark::ops {

bool has_fp8_attention(const ir::Target& target, int64_t tokens, int64_t head_size) {
  return target.has(ir::Capability::kWarpgroupMatrix) && head_size == 64 && tokens % 16 == 0;
}

void run(Queue& queue, const Attention& op) {
  const Validator check("attention", queue.device());
  check.required("keys", op.keys).attention_type().shape({kAny, kAny, kAny, kAny}).aligned();
  const DType dtype = op.keys.dtype();
  check.required("values", op.values).type(dtype).shape(op.keys.shape()).pages();
  check.head_size(op.keys.extent(3));
  if (dtype == DType::kE4m3) {
    check.that(has_fp8_attention(target_of(queue), op.keys.extent(2), op.keys.extent(3)),
               "e4m3 needs sm_90a, heads of 64 and a multiple of 16 tokens, but got {} and {}",
               target_of(queue).name(), to_string(op.keys));
    check.that(is_transposed(op.values), "'values' of e4m3 must be transposed, but got {}",
               describe_layout(op.values));
  }
  check.required("segments", op.segments).type(DType::kI32).shape({kAny, kAny}).contiguous(1);
  check.that(op.segments.extent(1) >= 2,
             "a row of 'segments' must hold a count and a page, but got one number");
  check.required("queries", op.queries)
      .type(dtype)
      .shape({op.segments.extent(0) * op.keys.extent(2), kAny})
      .extent_multiple(1, op.keys.extent(1) * op.keys.extent(3))
      .aligned();
  check.required("out", op.out).attention_type().shape(op.queries.shape()).aligned();
  check.optional("out_squares", op.out_squares).square_sums_of(op.out.extent(0), op.out.extent(1));
  check.optional("upcoming", op.upcoming).aligned();
  check.that(std::isfinite(op.scale), "'scale' must be finite, but got {}", op.scale);

  dispatch(queue, op, detail::compute_on_host, detail::launch_kernel);
}

}  // namespace quark::ops
