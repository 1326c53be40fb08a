#include "ops/norm/norm.h"

#include "ops/dispatch.h"
#include "ops/validate.h"

namespace quark::ops {

void run(Queue& queue, const RmsNorm& op) {
  const Validator check("rms_norm", queue.device());
  check.required("x", op.x).any_float().shape({kAny, kAny}).extent_multiple(1, 8).aligned_rows();
  check.optional("scale", op.scale).row_groups(op.x.extent(0), op.x.extent(1));
  check.optional("shift", op.shift).row_groups(op.x.extent(0), op.x.extent(1));
  check.required("out", op.out).any_float().shape(op.x.shape()).aligned_rows();

  dispatch(queue, op, detail::compute_on_host, detail::launch_kernel);
}

}  // namespace quark::ops
