#include "ops/copy/copy.h"

#include "ops/dispatch.h"
#include "ops/validate.h"

namespace quark::ops {

void run(Queue& queue, const Copy& op) {
  const Validator check("copy", queue.device());
  check.required("from", op.from);
  check.required("to", op.to).shape(op.from.shape());

  dispatch(queue, op, detail::compute_on_host, detail::launch_kernel);
}

void run(Queue& queue, const Combine& op) {
  const Validator check("combine", queue.device());
  check.required("a", op.a).any_float();
  check.required("b", op.b).any_float().shape(op.a.shape());
  check.required("out", op.out).any_float().shape(op.a.shape());

  dispatch(queue, op, detail::compute_on_host, detail::launch_kernel);
}

void run(Queue& queue, const CopyRows& op) {
  const Validator check("copy_rows", queue.device());
  Operand from = check.required("from", op.from);
  Operand to = check.required("to", op.to).type(op.from.dtype());
  check.that(op.from.rank() > 0 && op.to.rank() > 0,
             "both tensors must have rows, but got {} and {}", to_string(op.from),
             to_string(op.to));
  from.aligned_rows();
  to.aligned_rows();
  const size_t from_bytes = op.from.select(0, 0).span_bytes();
  const size_t to_bytes = op.to.select(0, 0).span_bytes();
  check.that(from_bytes == to_bytes && to_bytes % 16 == 0,
             "rows must have one size, a multiple of 16 bytes, but got {} and {}", from_bytes,
             to_bytes);

  check.optional("from_rows", op.from_rows).type(DType::kI32).shape({kAny});
  check.optional("to_rows", op.to_rows).type(DType::kI32).shape({kAny});
  const int64_t read = (op.from_rows ? op.from_rows : op.from).extent(0);
  const int64_t written = (op.to_rows ? op.to_rows : op.to).extent(0);
  check.that(read == written, "as many rows must be read as written, but got {} and {}", read,
             written);

  dispatch(queue, op, detail::compute_on_host, detail::launch_kernel);
}

}  // namespace quark::ops
