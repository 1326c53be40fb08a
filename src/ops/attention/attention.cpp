#include "ops/attention/attention.h"

#include <cmath>

#include "ops/dispatch.h"
#include "ops/validate.h"

namespace quark::ops {

void run(Queue& queue, const Attention& op) {
  const Validator check("attention", queue.device());
  const DType dtype = queue.device().activation_type(DType::kBf16);
  check.required("keys", op.keys).type(dtype).shape({kAny, kAny, kAny, kAny}).aligned();
  check.required("values", op.values).type(dtype).shape(op.keys.shape()).aligned();
  check.head_size(op.keys.extent(3));
  check.required("segments", op.segments).type(DType::kI32).shape({kAny, kAny}).contiguous(1);
  check.that(op.segments.extent(1) >= 2,
             "a row of 'segments' must hold a count and a page, but got one number");
  check.required("queries", op.queries)
      .type(dtype)
      .shape({op.segments.extent(0) * op.keys.extent(2), kAny})
      .extent_multiple(1, op.keys.extent(1) * op.keys.extent(3))
      .aligned();
  check.required("out", op.out).type(dtype).shape(op.queries.shape()).aligned();
  check.that(std::isfinite(op.scale), "'scale' must be finite, but got {}", op.scale);

  dispatch(queue, op, detail::compute_on_host, detail::launch_kernel);
}

}  // namespace quark::ops
