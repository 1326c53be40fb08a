#include "ops/pages/pages.h"

#include "core/check.h"
#include "ops/copy/copy.h"
#include "ops/dispatch.h"
#include "ops/validate.h"

namespace quark::ops {

void run(Queue& queue, const ConvertPages& op) {
  const Validator check("convert_pages", queue.device());
  check.required("from", op.from)
      .product_type()
      .any_float()
      .shape({kAny, kAny, kAny, kAny})
      .aligned();
  check.head_size(op.from.extent(3));
  check.required("segments", op.segments).type(DType::kI32).shape({kAny, kAny}).contiguous(1);
  check.required("to", op.to).product_type().any_float().shape(op.from.shape()).pages();

  dispatch(queue, op, detail::compute_on_host, detail::launch_kernel);
}

void detail::compute_on_host(const ConvertPages& op) {
  for (int64_t world = 0; world < op.segments.extent(0); ++world) {
    const int32_t* const row = op.segments.select(0, world).data<int32_t>();
    require(row[0] < op.segments.extent(1), "convert_pages: a row cannot hold {} pages", row[0]);
    for (int32_t i = 1; i <= row[0]; ++i) {
      compute_on_host(Copy{.from = op.from.select(0, row[i]), .to = op.to.select(0, row[i])});
    }
  }
}

}  // namespace quark::ops
