#include "ops/attention/attention.h"

#include <cmath>

#include "kernels/block_scales.h"
#include "ops/dispatch.h"
#include "ops/validate.h"

namespace quark::ops {

using namespace kernels;

void run(Queue& queue, const Attention& op) {
  const Validator check("attention", queue.device());
  check.required("keys", op.keys).product_type().shape({kAny, kAny, kAny, kAny}).aligned();
  const DType dtype = op.keys.dtype();
  const bool has_f16_values = op.values && op.values.dtype() == DType::kF16;
  const DType half = has_f16_values ? DType::kF16 : DType::kBf16;
  check.required("values", op.values)
      .type(dtype == DType::kI8 ? half : dtype)
      .shape(op.keys.shape())
      .pages();
  check.head_size(op.keys.extent(3));
  if (dtype == DType::kE4m3) {
    check.that(suits_fp8_attention(op.keys.extent(2), op.keys.extent(3)),
               "e4m3 needs heads of 64 and a multiple of 16 tokens, but got {}",
               to_string(op.keys));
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
  check.required("out", op.out).product_type().shape(op.queries.shape()).aligned();
  check.optional("out_block_scales", op.out_block_scales).block_scales_of("out", op.out);
  if (op.out.dtype() == DType::kI8) check.required("out_block_scales", op.out_block_scales);
  if (op.out_block_scales)
    check.required("keys", op.keys).extent_multiple(3, kColumnsPerBlockScale);
  check.optional("out_squares", op.out_squares).square_sums_of(op.out.extent(0), op.out.extent(1));
  check.optional("upcoming", op.upcoming).aligned();
  if (op.keeps_maximum) {
    check.required("keys", op.keys).type(queue.device().activation_type(DType::kBf16));
    check.that(!op.out_block_scales && !op.out_squares, "'keeps_maximum' writes nothing but 'out'");
  }
  check.that(std::isfinite(op.scale), "'scale' must be finite, but got {}", op.scale);

  dispatch(queue, op, detail::compute_on_host, detail::launch_kernel);
}

}  // namespace quark::ops
