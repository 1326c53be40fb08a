#include "ops/nvfp4/nvfp4.h"

#include "ops/define.h"
#include "ops/gemm/gemm.h"
#include "ops/rows/reduce.h"
#include "quark/ops/modulate.h"

namespace quark::ops {
namespace {

using detail::bits_of;
using detail::compute_on_host;
using detail::launch_kernel;

Signature signature_of(const QuantizeNvfp4& op) {
  return {"quantize_nvfp4",
          {{"x", op.x, "aligned_rows [M, K]"},
           {"up", op.up, "optional aligned_rows [M, K]"},
           {"keeps_global_scale", op.keeps_global_scale},
           {"out.codes", op.out.codes, "out u8 [M, *]"},
           {"out.scales", op.out.scales, "any"},
           {"out.global_scale", op.out.global_scale, "f32 [1]"}}};
}

Signature signature_of(const DequantizeNvfp4& op) {
  return {"dequantize_nvfp4",
          {{"out", op.out, "out aligned_rows [M, K]"},
           {"x.codes", op.x.codes, "u8 [M, *]"},
           {"x.scales", op.x.scales, "any"},
           {"x.global_scale", op.x.global_scale, "f32 [1]"}}};
}

Signature signature_of(const SwizzleNvfp4Scales& op) {
  return {"swizzle_nvfp4_scales",
          {{"scales", op.scales, "any [*, *]"}, {"out", op.out, "out any"}}};
}

Signature signature_of(const Nvfp4Linear& op) {
  return {"nvfp4_linear",
          {{"out", op.out, "out aligned_rows [M, N]"},
           {"a", op.a, "optional aligned_rows [M, *]"},
           {"quantized_a.codes", op.quantized_a.codes, "optional u8 [M, *]"},
           {"quantized_a.scales", op.quantized_a.scales, "optional any"},
           {"quantized_a.global_scale", op.quantized_a.global_scale, "optional f32 [1]"},
           {"weight.codes", op.weight.codes, "u8 [N, *]"},
           {"weight.scales", op.weight.scales, "any"},
           {"weight.global_scale", op.weight.global_scale, "f32 [1]"},
           {"bias", op.bias, "optional aligned_rows [1, N]"},
           {"activation", op.activation}}};
}

void check_scales(const Validator& check, std::string_view name, const Tensor& scales,
                  const Shape& shape) {
  Operand operand = check.required(name).shape(shape).aligned(0, 4);
  if (scales.dtype() != DType::kU8) operand.type(DType::kE4m3);
  check.that(scales.element_count() < int64_t{1} << 31,
             "kernels index with 32 bits, but '{}' is {}", name, to_string(scales));
}

void check_matrix(const Validator& check, const std::string& name, const Nvfp4& matrix,
                  int64_t columns, int alignment) {
  check.that(columns % kNvfp4Block == 0, "a row must be whole blocks of 16, but has {} elements",
             columns);
  const int64_t rows = matrix.codes.extent(0);
  check(name + ".codes").shape({rows, columns / 2}).aligned(1, alignment);
  check_scales(check, name + ".scales", matrix.scales,
               matrix.scales.rank() == 1 ? Shape{Nvfp4::swizzled_size(rows, columns)}
                                         : Shape{rows, columns / kNvfp4Block});
  check.required(name + ".global_scale");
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
  const Validator check(queue, signature_of(op));
  check_matrix(check, "out", op.out, check["K"], 8);
  QuantizeNvfp4 last = op;
  if (!op.keeps_global_scale) {
    if (op.up) {
      last = {.x = queue.scratch(DType::kF32, op.x.shape()), .out = op.out};
      run(queue,
          Modulate{.x = op.x, .activation = Activation::kSilu, .gate = op.up, .out = last.x});
    }
    run(queue, PeakScales{last.x, 6 * kLargestE4m3, op.out.global_scale, /*only_finite=*/true});
  }
  if (check.has_work()) dispatch(queue, last, compute_on_host, launch_kernel);
}

void run(Queue& queue, const DequantizeNvfp4& op) {
  const Validator check(queue, signature_of(op));
  check_matrix(check, "x", op.x, check["K"], 4);
  if (check.has_work()) dispatch(queue, op, compute_on_host, launch_kernel);
}

void run(Queue& queue, const SwizzleNvfp4Scales& op) {
  const Validator check(queue, signature_of(op));
  check_scales(check, "scales", op.scales, {kAny, kAny});
  check_scales(check, "out", op.out,
               {Nvfp4::swizzled_size(op.scales.extent(0), op.scales.extent(1) * kNvfp4Block)});

  if (op.out.extent(0) > 0) dispatch(queue, op, compute_on_host, launch_kernel);
}

void run(Queue& queue, const Nvfp4Linear& op) {
  const Validator check(queue, signature_of(op));
  const int64_t k = 2 * op.weight.codes.extent(1);
  check("out").extent_multiple(1, 8);
  check.that(k > 0 && k % 64 == 0, "K must be a positive multiple of 64, but got {}", k);
  check_matrix(check, "weight", op.weight, k, 16);
  check.that(!op.a != !op.quantized_a.codes, "needs one of 'a' and 'quantized_a'");
  check("a").shape({kAny, k});
  if (!op.a) check_matrix(check, "quantized_a", op.quantized_a, k, 16);
  if (check.runs_kernels()) {
    check.that(target_of(queue).has(ir::Capability::kMmaSync), "{} has no kernel for this op",
               target_of(queue).name());
    check("a").half();
  }
  if (!check.has_work()) return;

  Gemm gemm{{.a = op.a, .bias = op.bias, .activation = op.activation, .out = op.out}};
  if (!check.runs_kernels()) {
    if (!op.a) gemm.a = dequantized(queue, op.quantized_a);
    gemm.weight = dequantized(queue, op.weight);
    return run(queue, gemm);
  }
  if (!op.a) {
    gemm.a = op.quantized_a.codes;
    gemm.a_scale = op.quantized_a.global_scale;
    gemm.a_block_scales = bits_of(op.quantized_a.scales);
  }
  gemm.weight = op.weight.codes;
  gemm.weight_scale = op.weight.global_scale.reshape({1, 1});
  gemm.weight_block_scales = bits_of(op.weight.scales);
  launch_kernel(queue, gemm);
}

void add_nvfp4_ops(OpList& list) {
  list.add<QuantizeNvfp4>(signature_of);
  list.add<DequantizeNvfp4>(signature_of);
  list.add<SwizzleNvfp4Scales>(signature_of);
  list.add<Nvfp4Linear>(signature_of);
}

}  // namespace quark::ops
