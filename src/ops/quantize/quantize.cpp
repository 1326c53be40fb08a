#include "ops/quantize/quantize.h"

#include "ops/dispatch.h"
#include "ops/rows/on_host.h"
#include "ops/rows/reduce.h"
#include "ops/rows/validate.h"

namespace quark::ops {

using namespace kernels;

namespace {

void compute_on_host(const detail::ScaleRows& op) {
  host::for_each_row(op.from, [&](int64_t row) {
    const float scale = host::element_of<float>(op.scales, op.scales.extent(0) > 1 ? row : 0);
    const host::Row values = host::row_of(op.from, row, op.from.extent(0));
    host::store_row(op.to.dtype() == DType::kI8 ? host::Row(values / scale) : values * scale, op.to,
                    row);
  });
}

void compute_on_host(const DequantizeInt4& op) {
  host::for_each_row(op.out, [&](int64_t row) {
    const host::Row scales = host::row_of(op.scales, row, op.out.extent(0));
    const std::byte* codes = host::address_of(op.codes, row);
    host::Row values(op.out.extent(1));
    for (size_t i = 0; i < values.size(); ++i) {
      const int nibble = std::to_integer<int>(codes[i / 2]) >> (i % 2 * 4) & 15;
      values[i] = static_cast<float>(nibble - 8) * scales[i / (values.size() / scales.size())];
    }
    host::store_row(values, op.out, row);
  });
}

void check_int8(const RowValidator& check, const Tensor& codes, const Tensor& scales) {
  check.required("codes", codes).type(DType::kI8).shape({check.rows, check.columns}).contiguous(1);
  check.required("scales", scales).type(DType::kF32).broadcasts_to({check.rows});
}

}  // namespace

void run(Queue& queue, const QuantizeInt8& op) {
  const RowValidator check("quantize_int8", queue.device(), "x", op.x);
  check_int8(check, op.codes, op.scales);

  run(queue, PeakScales{op.x, kLargestI8, op.scales});
  if (!check.is_empty())
    dispatch(queue, detail::ScaleRows{op.x, op.scales, op.codes}, compute_on_host,
             detail::launch_kernel);
}

void run(Queue& queue, const DequantizeInt8& op) {
  const RowValidator check("dequantize_int8", queue.device(), "out", op.out);
  check_int8(check, op.codes, op.scales);

  if (!check.is_empty())
    dispatch(queue, detail::ScaleRows{op.codes, op.scales, op.out}, compute_on_host,
             detail::launch_kernel);
}

void run(Queue& queue, const DequantizeInt4& op) {
  const RowValidator check("dequantize_int4", queue.device(), "out", op.out);
  check.required("out", op.out).extent_multiple(1, 8).aligned_rows();
  check.required("codes", op.codes)
      .type(DType::kU8)
      .shape({check.rows, check.columns / 2})
      .aligned(1, 4);
  check.required("scales", op.scales).any_float().shape({check.rows, kAny}).contiguous(1);
  if (check.is_empty()) return;
  check.that(op.scales.extent(1) > 0 && check.columns % (8 * op.scales.extent(1)) == 0,
             "'scales' must split {} columns into blocks of a multiple of 8, but got {}",
             check.columns, to_string(op.scales));

  dispatch(queue, op, compute_on_host, detail::launch_kernel);
}

}  // namespace quark::ops
