#include "ops/nvfp4/nvfp4.h"

#include "ops/dispatch.h"
#include "ops/rows/reduce.h"
#include "ops/rows/validate.h"
#include "quark/ops/linear.h"
#include "quark/ops/modulate.h"

namespace quark::ops {
namespace {

using namespace detail;

void check_scales(const Validator& check, std::string_view name, const Tensor& scales,
                  const Shape& shape) {
  Operand operand = check.required(name, scales).shape(shape).aligned(0, 4);
  if (scales.dtype() != DType::kU8) operand.type(DType::kE4m3);
  check.that(scales.element_count() < int64_t{1} << 31,
             "kernels index with 32 bits, but '{}' is {}", name, to_string(scales));
}

void check_matrix(const Validator& check, const std::string& name, const Nvfp4& matrix,
                  int64_t rows, int64_t columns, int alignment) {
  check.that(columns % kNvfp4Block == 0, "a row must be whole blocks of 16, but has {} elements",
             columns);
  check.required(name + ".codes", matrix.codes)
      .type(DType::kU8)
      .shape({rows, columns / 2})
      .aligned(1, alignment);
  check_scales(check, name + ".scales", matrix.scales,
               matrix.scales.rank() == 1 ? Shape{Nvfp4::swizzled_size(rows, columns)}
                                         : Shape{rows, columns / kNvfp4Block});
  check.required(name + ".global_scale", matrix.global_scale).type(DType::kF32).shape({1});
}

Tensor dequantized(Queue& queue, const Nvfp4& matrix) {
  Tensor out = queue.scratch(DType::kF32, {matrix.codes.extent(0), 2 * matrix.codes.extent(1)});
  run(queue, DequantizeNvfp4{matrix, out});
  return out;
}

}  // namespace

int64_t Nvfp4::swizzled_size(int64_t rows, int64_t columns) {
  return round_up(rows, kSwizzleRows) * round_up(columns / kNvfp4Block, kSwizzleBlocks);
}

void run(Queue& queue, const QuantizeNvfp4& op) {
  const RowValidator check("quantize_nvfp4", queue.device(), "x", op.x);
  check.required("x", op.x).aligned_rows();
  check.optional("up", op.up).any_float().shape(op.x.shape()).aligned_rows();
  check_matrix(check, "out", op.out, check.rows, check.columns, 8);

  QuantizeNvfp4 last = op;
  if (!op.keeps_global_scale) {
    if (op.up) {
      last = {.x = queue.scratch(DType::kF32, op.x.shape()), .out = op.out};
      run(queue,
          Modulate{.x = op.x, .activation = Activation::kSilu, .gate = op.up, .out = last.x});
    }
    run(queue, PeakScales{last.x, 6 * kLargestE4m3, op.out.global_scale, /*only_finite=*/true});
  }
  if (!check.is_empty()) dispatch(queue, last, compute_on_host, launch_kernel);
}

void run(Queue& queue, const DequantizeNvfp4& op) {
  const RowValidator check("dequantize_nvfp4", queue.device(), "out", op.out);
  check.required("out", op.out).aligned_rows();
  check_matrix(check, "x", op.x, check.rows, check.columns, 4);

  if (!check.is_empty()) dispatch(queue, op, compute_on_host, launch_kernel);
}

void run(Queue& queue, const SwizzleNvfp4Scales& op) {
  const Validator check("swizzle_nvfp4_scales", queue.device(), /*allows_empty=*/true);
  check_scales(check, "scales", op.scales, {kAny, kAny});
  check_scales(check, "out", op.out,
               {Nvfp4::swizzled_size(op.scales.extent(0), op.scales.extent(1) * kNvfp4Block)});

  if (op.out.extent(0) > 0) dispatch(queue, op, compute_on_host, launch_kernel);
}

void run(Queue& queue, const Nvfp4Linear& op) {
  const RowValidator check("nvfp4_linear", queue.device(), "out", op.out);
  check.needs(ir::Capability::kMmaSync);
  check.required("out", op.out).extent_multiple(1, 8).aligned_rows();
  check.required("weight.codes", op.weight.codes).shape({check.columns, kAny});
  const int64_t k = 2 * op.weight.codes.extent(1);
  check.that(k > 0 && k % 64 == 0, "K must be a positive multiple of 64, but got {}", k);
  check_matrix(check, "weight", op.weight, check.columns, k, 16);
  check.that(!op.a != !op.quantized_a.codes, "needs one of 'a' and 'quantized_a'");
  check.optional("a", op.a).any_float().shape({check.rows, k}).aligned_rows();
  if (!op.a) check_matrix(check, "quantized_a", op.quantized_a, check.rows, k, 16);
  check.one_row("bias", op.bias);
  check.optional("bias", op.bias).aligned_rows();
  if (check.is_empty()) return;

  if (queue.device().info().target) {
    if (op.a) check.required("a", op.a).activation_type();
    return launch_kernel(queue, op);
  }
  run(queue, Linear{.a = op.a ? op.a : dequantized(queue, op.quantized_a),
                    .weight = dequantized(queue, op.weight),
                    .bias = op.bias,
                    .activation = op.activation,
                    .out = op.out});
}

}  // namespace quark::ops
