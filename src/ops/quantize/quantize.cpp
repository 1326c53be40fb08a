#include "quark/ops/quantize.h"

#include "ops/define.h"
#include "ops/rows/reduce.h"

namespace quark::ops {
namespace {

Signature signature_of(const QuantizeInt8& op) {
  return {"quantize_int8",
          {{"x", op.x, "[M, N]"},
           {"codes", op.codes, "out i8 [M, N]"},
           {"scales", op.scales, "out f32 [M or 1]"}}};
}

Signature signature_of(const DequantizeInt8& op) {
  return {"dequantize_int8",
          {{"out", op.out, "out [M, N]"},
           {"codes", op.codes, "i8 [M, N]"},
           {"scales", op.scales, "f32 [M or 1]"}}};
}

/// Multiplies each row by its scale, or divides it if `to` is i8.
struct ScaleRows {
  Tensor from;
  Tensor scales;
  Tensor to;
};

void compute_on_host(const ScaleRows& op) {
  host::for_each_row(op.from, [&](int64_t row) {
    const float scale = host::element_of<float>(op.scales, op.scales.extent(0) > 1 ? row : 0);
    const host::Row values = host::row_of(op.from, row, op.from.extent(0));
    host::store_row(op.to.dtype() == DType::kI8 ? host::Row(values / scale) : values * scale, op.to,
                    row);
  });
}

void scale_rows_kernel(const Arguments& arguments, const RowLayout& layout) {
  const Argument from = arguments["from"];
  const Argument scales = arguments["scales"];
  const Argument to = arguments["to"];
  RowKernel kernel(layout, {from});
  kernel.for_each_row([&](I32) {
    const F32 scale =
        scales.size(0) != 1 ? kernel.load_for_row(scales) : load_float(scales.input());
    kernel.last_sweep([&](const RowPart& part) {
      // A reciprocal would move ties.
      part.store(to, map(part.load(from),
                         [&](F32 x) { return to.dtype == DType::kI8 ? x / scale : x * scale; }));
    });
  });
}

void launch_kernel(Queue& queue, const ScaleRows& op) {
  launch(queue,
         {"scale_rows",
          {{"from", op.from, "[M, N]"}, {"scales", op.scales, "[M]"}, {"to", op.to, "[M, N]"}}},
         scale_rows_kernel, RowLayout::elementwise({"scale_rows", {op.from}, {op.to}}));
}

Signature signature_of(const DequantizeInt4& op) {
  return {"dequantize_int4",
          {{"out", op.out, "out aligned_rows [M, N]"},
           {"codes", op.codes, "u8 [M, *]"},
           {"scales", op.scales, "[M, *]"}}};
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

void dequantize_int4_kernel(const Arguments& arguments) {
  constexpr int kRun = 8;
  const Argument codes = arguments["codes"];
  const Argument scales = arguments["scales"];
  const Argument out = arguments["out"];
  const int runs = out.extent(1) / kRun;
  for_each_item(out.size(0) * runs, [&](I32 item) {
    const I32 row = item / runs;
    const I32 run = item % runs;
    const I32 word = load_int(codes.input().advanced(row, codes.stride(0)).as(DType::kI32) + run);
    const F32 scale = load_float(scales.input().advanced(row, scales.stride(0)) +
                                 run / (runs / scales.extent(1)));
    Elements values;
    for (int i = 0; i < kRun; ++i) values.push_back(convert<F32>((word >> 4 * i & 15) - 8));
    store_floats(out.output().advanced(row, out.stride(0)) + run * kRun, values * scale);
  });
}

void launch_kernel(Queue& queue, const DequantizeInt4& op) {
  launch(queue, signature_of(op), dequantize_int4_kernel);
}

}  // namespace

void run(Queue& queue, const QuantizeInt8& op) {
  const Validator check(queue, signature_of(op));
  run(queue, PeakScales{op.x, kLargestI8, op.scales});
  if (op.x.element_count() > 0)
    dispatch(queue, ScaleRows{op.x, op.scales, op.codes}, compute_on_host, launch_kernel);
}

void run(Queue& queue, const DequantizeInt8& op) {
  if (Validator(queue, signature_of(op)).has_work())
    dispatch(queue, ScaleRows{op.codes, op.scales, op.out}, compute_on_host, launch_kernel);
}

void run(Queue& queue, const DequantizeInt4& op) {
  const Validator check(queue, signature_of(op));
  check("out").extent_multiple(1, 8);
  check("codes").shape({kAny, check["N"] / 2}).aligned(1, 4);
  if (!check.has_work()) return;
  check.that(op.scales.extent(1) > 0 && check["N"] % (8 * op.scales.extent(1)) == 0,
             "'scales' must split {} columns into blocks of a multiple of 8, but got {}",
             check["N"], to_string(op.scales));
  dispatch(queue, op, compute_on_host, launch_kernel);
}

void add_quantize_ops(OpList& list) {
  list.add<QuantizeInt8>(signature_of);
  list.add<DequantizeInt8>(signature_of);
  list.add<DequantizeInt4>(signature_of);
}

}  // namespace quark::ops
