#include "ops/gemm/gemm.h"

#include "ops/dispatch.h"
#include "ops/validate.h"

namespace quark::ops {

namespace {

void check_row_scaling(const Validator& check, const Gemm& op) {
  const auto& [residual_squares, input_squares, growth, scales] = op.next_rows;
  const int64_t m = op.a.extent(0);
  check.required("next_a", op.next_a);
  check.required("next_rows.residual_squares", residual_squares)
      .square_sums_of(m, op.weight.extent(0))
      .apart_from("next_squares", op.next_squares);
  check.required("next_rows.input_squares", input_squares)
      .square_sums_of(m, op.a.extent(1))
      .apart_from("next_squares", op.next_squares);
  check.required("next_rows.growth", growth).type(DType::kF32).shape({kAny, 1});
  check.that(m % growth.extent(0) == 0, "'next_rows.growth' must split {} rows into equal groups",
             m);
  check.required("next_rows.scales", scales)
      .type(DType::kF32)
      .shape({m})
      .contiguous()
      .apart_from("a_scales", op.a_scales);
}

}  // namespace

void run(Queue& queue, const Gemm& op) {
  const Validator check("gemm", queue.device());
  check.product(op);
  const int64_t m = op.a.extent(0);
  const int64_t n = op.weight.extent(0);
  check.optional("gate", op.gate).row_groups(m, n);
  check.optional("residual", op.residual).any_float().shape({m, n}).aligned_rows();

  check.optional("out", op.out).any_float().shape({m, n}).aligned_rows().apart_from("a", op.a);
  check.optional("next_scale", op.next_scale).row_groups(m, n);
  check.optional("next_a", op.next_a).shape({m, n}).aligned_rows().apart_from("a", op.a);
  if (!op.next_block_scales) check.optional("next_a", op.next_a).any_float();
  check.optional("next_block_scales", op.next_block_scales)
      .block_scales_of("next_a", op.next_a)
      .apart_from("a_block_scales", op.a_block_scales);
  check.optional("next_squares", op.next_squares)
      .square_sums_of(m, n)
      .apart_from("a_squares", op.a_squares);
  check.that(op.out || op.next_a || op.next_squares,
             "one of 'out', 'next_a' and 'next_squares' is required, but got none");
  check.that(op.next_a || !op.next_scale, "'next_scale' needs 'next_a', but got nothing");
  check.optional("upcoming", op.upcoming).aligned();
  if (op.next_rows.scales) check_row_scaling(check, op);

  dispatch(queue, op, detail::compute_on_host, detail::launch_kernel);
}

}  // namespace quark::ops
