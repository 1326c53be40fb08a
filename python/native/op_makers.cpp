#include "op_makers.h"

#include <algorithm>

#include "core/check.h"
#include "ir/ops.h"
#include "ops/attention/attention.h"
#include "ops/conv/conv.h"
#include "ops/gemm/gemm.h"
#include "ops/pages/pages.h"
#include "ops/pixels/pixels.h"
#include "ops/qkv/qkv.h"
#include "ops/rows/reduce.h"
#include "quark/ops/copy.h"
#include "quark/ops/frames.h"
#include "quark/ops/layout.h"
#include "quark/ops/modulate.h"
#include "quark/ops/moe.h"
#include "quark/ops/noise.h"
#include "quark/ops/norm.h"
#include "quark/ops/nvfp4.h"
#include "quark/ops/quantize.h"
#include "quark/ops/sequence_attention.h"
#include "quark/ops/softmax.h"
#include "quark/ops/split_qkv.h"

namespace quark::python {
namespace {

void add_engine_ops(nb::dict& makers) {
  QUARK_BIND("attention", Attention, queries, keys, values, segments, scale, keeps_maximum, out);
  QUARK_BIND("cells_to_pixels", CellsToPixels, cells, pixels);
  QUARK_BIND("combine", Combine, a, op, b, out);
  QUARK_BIND("conv", Conv, input, weight, bias, residual, stride, activation, out);
  QUARK_BIND("convert_pages", ConvertPages, from, segments, to);
  QUARK_BIND("copy", Copy, from, activation, to);
  QUARK_BIND("copy_rows", CopyRows, from, from_rows, to, to_rows);
  QUARK_BIND("gemm", Gemm, a, weight, a_scales, a_block_scales, half_sums, fast_accum,
             weight_scales, bias, activation, gate, residual, out);
  QUARK_BIND("noise", Noise, streams, out);
  QUARK_BIND("pixels_to_cells", PixelsToCells, pixels, cells);
  QUARK_BIND("qkv", Qkv, a, weight, bias, token_angles, world_angles, pages, query_scale,
             fast_accum, first_values, value_mix, queries, keys, values);
}

void add_row_ops(nb::dict& makers) {
  QUARK_BIND("norm", Norm, x, gate, residual, weight, bias, scale, shift, centered, epsilon,
             activation, out_scale, sum, out);
  QUARK_BIND("norm_gradient", NormGradient, x, weight, out_gradient, centered, epsilon, x_gradient,
             weight_gradient, bias_gradient);
  QUARK_BIND("softmax", Softmax, x, out);
  QUARK_BIND("softmax_gradient", SoftmaxGradient, out, out_gradient, x_gradient);
  QUARK_BIND("cross_entropy", CrossEntropy, logits, targets, ignore_index, losses, log_sums);
  QUARK_BIND("cross_entropy_gradient", CrossEntropyGradient, logits, targets, ignore_index,
             log_sums, loss_gradients, log_sum_gradients, logits_gradient);
  QUARK_BIND("column_totals", ColumnTotals, x, out);
  QUARK_BIND("split_qkv", SplitQkv, packed, bias, query_weight, key_weight, epsilon, cos, sin,
             rotates_halves, offset, queries, keys, values);
  QUARK_BIND("modulate", Modulate, x, bias, activation, gate, residual, out_scale, out);
  makers["modulate_segments"] = nb::cpp_function(
      [](const std::vector<BoundOp>& segments) {
        ops::ModulateSegments op;
        for (const BoundOp& each : segments)
          op.segments.push_back(std::any_cast<ops::Modulate>(each.op));
        return BoundOp::of(op);
      },
      nb::arg("segments"));
}

#define QUARK_BIND_MLP(name, Op, ...)                                                           \
  QUARK_BIND(name, Op, x, x_scale, up_weight, up_scale, up_bias, activation, glu, hidden_scale, \
             down_weight, down_scale, down_bias, gate, residual, constant_weights, fast_accum,  \
             __VA_ARGS__)

void add_product_ops(nb::dict& makers) {
  QUARK_BIND("linear", Linear, a, weight, alpha, a_scale, weight_scale, bias, activation, glu, gate,
             residual, beta, out_scale, constant_weight, fast_accum, out);
  QUARK_BIND_MLP("mlp", Mlp, out);
  QUARK_BIND("sequence_attention", SequenceAttention, queries, keys, values, block_table, lengths,
             causal, window, scale, out);
  QUARK_BIND("route", Route, logits, routing, normalizes, experts, weights);
  QUARK_BIND("group_by_expert", GroupByExpert, experts, count, groups);
  QUARK_BIND("expert_linear", ExpertLinear, a, weight, a_scale, weight_scale, bias, activation, glu,
             out_scale, fast_accum, groups, out);
  QUARK_BIND("mix_experts", MixExperts, terms, weights, gate, residual, out);
  QUARK_BIND_MLP("experts", Experts, experts, weights, out);
  QUARK_BIND_MLP("moe", Moe, router, top_k, routing, out);
}

void add_quantized_ops(nb::dict& makers) {
  QUARK_BIND("quantize_int8", QuantizeInt8, x, codes, scales);
  QUARK_BIND("dequantize_int8", DequantizeInt8, codes, scales, out);
  QUARK_BIND("dequantize_int4", DequantizeInt4, codes, scales, out);
  QUARK_BIND("quantize_nvfp4", QuantizeNvfp4, x, up, keeps_global_scale, out.codes, out.scales,
             out.global_scale);
  QUARK_BIND("dequantize_nvfp4", DequantizeNvfp4, x.codes, x.scales, x.global_scale, out);
  QUARK_BIND("swizzle_nvfp4_scales", SwizzleNvfp4Scales, scales, out);
  QUARK_BIND("nvfp4_linear", Nvfp4Linear, a, quantized_a.codes, quantized_a.scales,
             quantized_a.global_scale, weight.codes, weight.scales, weight.global_scale, bias,
             activation, out);
}

void add_video_ops(nb::dict& makers) {
  QUARK_BIND("video_to_tokens", VideoToTokens, x, out);
  QUARK_BIND("add_channel_bias", AddChannelBias, x, bias, out);
  QUARK_BIND("temporal_unshuffle", TemporalUnshuffle, x, out);
  QUARK_BIND("keep_last_frames", KeepLastFrames, x, earlier, out);
  QUARK_BIND("patchify", Patchify, x, weight, out);
  QUARK_BIND("unpatchify", Unpatchify, x, weight, bias, out);
  QUARK_BIND("kv_cache_update", KvCacheUpdate, keys, values, pages, key_cache, value_cache);
  QUARK_BIND("value_residual", ValueResidual, values, first_values, mix, out);
  QUARK_BIND("euler_step", EulerStep, x, velocity, step, out);
}

}  // namespace

std::vector<Given> in_order(const nb::kwargs& operands, std::string_view fields) {
  std::vector<Given> given;
  for (const std::string_view word : ir::words_of(fields))
    given.push_back({word.substr(0, word.find(','))});
  for (const auto& [key, value] : operands) {
    auto name = nb::cast<std::string_view>(key);
    if (name.ends_with('_')) name.remove_suffix(1);  // As in `from_`.
    const auto found = std::ranges::find(given, name, &Given::name);
    ensure(found != given.end(), "the op has no field '{}'", name);
    found->value = value;
  }
  return given;
}

nb::dict op_makers() {
  nb::dict makers;
  for (const auto add :
       {add_engine_ops, add_row_ops, add_product_ops, add_quantized_ops, add_video_ops})
    add(makers);
  return makers;
}

}  // namespace quark::python
