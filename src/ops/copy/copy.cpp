#include "ops/copy/copy.h"

#include <algorithm>

#include "ops/dispatch.h"
#include "ops/validate.h"

namespace quark::ops {
namespace {

/// Kernels number their elements with 32 bits, so an op on more is cut along its longest axis.
template <class Op>
void dispatch_in_parts(Queue& queue, const Op& op, std::initializer_list<Tensor Op::*> operands) {
  const Shape& shape = (op.*(*operands.begin())).shape();
  if (element_count(shape) == 0) return;
  if (element_count(shape) <= 1 << 30)
    return dispatch(queue, op, detail::compute_on_host, detail::launch_kernel);
  const auto axis = static_cast<int>(std::ranges::max_element(shape) - shape.begin());
  for (const int half : {0, 1}) {
    Op part = op;
    for (const auto operand : operands)
      part.*operand =
          (op.*operand).slice(axis, shape[axis] * half / 2, shape[axis] * (half + 1) / 2);
    dispatch_in_parts(queue, part, operands);
  }
}

}  // namespace

void run(Queue& queue, const Copy& op) {
  const Validator check("copy", queue.device(), /*allows_empty=*/true);
  check.required("from", op.from);
  check.required("to", op.to).shape(op.from.shape());

  dispatch_in_parts(queue, op, {&Copy::from, &Copy::to});
}

void run(Queue& queue, const Combine& op) {
  const Validator check("combine", queue.device(), /*allows_empty=*/true);
  check.required("a", op.a).any_float();
  check.required("b", op.b).any_float().shape(op.a.shape());
  check.required("out", op.out).any_float().shape(op.a.shape());

  dispatch_in_parts(queue, op, {&Combine::a, &Combine::b, &Combine::out});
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
