#include "kernels/rows/kernel.h"
#include "ops/launch.h"
#include "ops/quantize/quantize.h"

namespace quark::ops {

using namespace kernels;
using namespace lang;

namespace {

void scale_rows_kernel(const Arguments& arguments, const RowLayout& layout) {
  const Argument from = arguments["from"];
  const Argument scales = arguments["scales"];
  const Argument to = arguments["to"];
  RowKernel kernel(layout, {from});
  kernel.for_each_row([&](I32) {
    const F32 scale =
        scales.extent(0) > 1 ? kernel.load_for_row(scales) : load_float(scales.input());
    kernel.last_sweep([&](const RowPart& part) {
      // A reciprocal would move ties.
      part.store(to, map(part.load(from),
                         [&](F32 x) { return to.dtype == DType::kI8 ? x / scale : x * scale; }));
    });
  });
}

void dequantize_int4_kernel(const Arguments& arguments, const NoOptions& /*options*/) {
  constexpr int kRun = 8;
  const Argument codes = arguments["codes"];
  const Argument scales = arguments["scales"];
  const Argument out = arguments["out"];
  const int runs = out.extent(1) / kRun;
  for_each_item(int64_t{out.extent(0)} * runs, [&](I32 item) {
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

}  // namespace

void detail::launch_kernel(Queue& queue, const ScaleRows& op) {
  launch(queue, "scale_rows", scale_rows_kernel,
         RowLayout::elementwise({"scale_rows", {op.from}, {op.to}}),
         {{"from", op.from}, {"scales", op.scales}, {"to", op.to}});
}

void detail::launch_kernel(Queue& queue, const DequantizeInt4& op) {
  launch(queue, "dequantize_int4", dequantize_int4_kernel, {},
         {{"codes", op.codes}, {"scales", op.scales}, {"out", op.out}});
}

}  // namespace quark::ops
