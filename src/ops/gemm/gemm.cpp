#include "ops/gemm/gemm.h"

#include "ops/dispatch.h"
#include "ops/validate.h"

namespace quark::ops {

void run(Queue& queue, const Gemm& op) {
  const Validator check("gemm", queue.device());
  check.required("a", op.a)
      .activation_type()
      .shape({kAny, kAny})
      .extent_multiple(1, 8)
      .aligned_rows();
  const int64_t m = op.a.extent(0);
  const int64_t k = op.a.extent(1);
  check.required("weight", op.weight).shape({kAny, k}).extent_multiple(0, 8).weight_for(op.a);
  const int64_t n = op.weight.extent(0);

  check.optional("a_squares", op.a_squares)
      .type(DType::kF32)
      .shape({m, ceil_div(k, kColumnsPerSquareSum)})
      .aligned();
  check.optional("bias", op.bias).row_groups(m, n);
  check.optional("gate", op.gate).row_groups(m, n);
  check.optional("residual", op.residual).any_float().shape({m, n}).aligned_rows();

  check.optional("out", op.out).any_float().shape({m, n}).aligned_rows().apart_from("a", op.a);
  check.optional("next_scale", op.next_scale).row_groups(m, n);
  check.optional("next_a", op.next_a)
      .any_float()
      .shape({m, n})
      .aligned_rows()
      .apart_from("a", op.a);
  check.optional("next_squares", op.next_squares)
      .type(DType::kF32)
      .shape({m, ceil_div(n, kColumnsPerSquareSum)})
      .contiguous()
      .apart_from("a_squares", op.a_squares);
  check.that(op.out || op.next_a || op.next_squares,
             "one of 'out', 'next_a' and 'next_squares' is required, but got none");
  check.that(op.next_a || !op.next_scale, "'next_scale' needs 'next_a', but got nothing");

  dispatch(queue, op, detail::compute_on_host, detail::launch_kernel);
}

}  // namespace quark::ops
