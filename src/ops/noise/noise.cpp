#include "ops/noise/noise.h"

#include "ops/dispatch.h"
#include "ops/validate.h"

namespace quark::ops {

void run(Queue& queue, const Noise& op) {
  const Validator check("noise", queue.device());
  check.required("streams", op.streams).type(DType::kI32).shape({kAny, 4}).contiguous(1);
  check.required("out", op.out).type(DType::kF32).shape({op.streams.extent(0), kAny}).contiguous();

  dispatch(queue, op, detail::compute_on_host, detail::launch_kernel);
}

}  // namespace quark::ops
