#include <cmath>
#include <numbers>

#include "ops/cases/presets.h"
#include "ops/cases/shapes.h"
#include "ops/gemm/gemm.h"
#include "ops/qkv/qkv.h"

namespace quark::ops {
namespace {

enum class FirstValues : uint8_t { kAbsent, kWritten, kMixed };

/// (cos, sin) for each pair, of angles all around the circle.
Tensor rotations(Operands& make, int64_t rows, int64_t head_size) {
  float angle = 0;
  return make.floats(kF32, {rows, head_size / 2}, [&](int64_t index, float sample) {
    if (index % 2 == 1) return std::sin(angle);
    angle = 3 * sample;
    return std::cos(angle);
  });
}

struct QkvSpec {
  static constexpr std::string_view kOp = "qkv";

  int64_t worlds = 1;
  int64_t tokens = 0;
  int64_t k = waypoint::kWidth;
  int64_t heads = waypoint::kHeads;
  int64_t key_heads = waypoint::kKeyHeads;
  int64_t head_size = 64;
  int64_t groups = 1;
  FirstValues first_values = FirstValues::kMixed;
  DType type = kBf16;  // Of the GEMM's operands.
  DType query_type = type;
  DType cache_type = type;
  DType value_type = cache_type == kI8 ? kF16 : cache_type;

  double arithmetic_error() const { return gemm_error(type, k, type == kF16); }
  bool runs_on(const ir::Target& target) const {
    return can_multiply(type, target) && can_multiply(value_type, target);
  }

  int64_t m() const { return worlds * tokens; }
  int64_t n() const { return (heads + 2 * key_heads) * head_size; }

  Work work() const {
    const int64_t extra = first_values == FirstValues::kAbsent ? 0 : key_heads * head_size;
    return {.flops = static_cast<double>(2 * m() * n() * k),
            .bytes = static_cast<double>(size_of(type) * ((m() + n()) * k + m() * (n() + extra)))};
  }

  Qkv build(Operands& make) const {
    // The worlds write the odd pages, last first, and name them in a table's second column.
    std::vector<int32_t> table(2 * worlds);
    for (int64_t w = 0; w < worlds; ++w)
      table[2 * w + 1] = static_cast<int32_t>(2 * (worlds - w) - 1);
    const Shape cache = {2 * worlds + 1, key_heads, tokens, head_size};

    Gemm projection{{.a = make.activation(type, {m(), k}), .weight = make.weight(type, {n(), k})},
                    {.a_squares = make.random(kF32, square_sums_shape(m(), k), bell(20, 5)),
                     .f16_accum = type == kF16}};
    projection.bias = make.random(kF32, {groups, n() + 8}, bell(0, 0.5)).slice(1, 8, n() + 8);
    projection.fast_accum = true;  // As in the engine.
    Qkv op{.projection = projection,
           .token_angles = rotations(make, tokens, head_size),
           .world_angles = rotations(make, worlds, head_size),
           .pages = make.integers({worlds, 2}, table).select(1, 1),
           .query_scale = static_cast<float>(std::numbers::log2e / std::sqrt(head_size)),
           .keys = make.output("keys", cache_type, cache),
           .values = make.output("values", value_type, cache)};
    if (type != kBf16) op.projection.weight_scale = make.weight_scales(type, {n(), k});
    if (type == kE4m3) op.projection.a_scale = make.random(kF32, {m()}, bell(1, 0.1));
    if (type == kI8) {
      op.projection.a_block_scales = make.block_scales(m(), k);
      op.query_scale = op.key_scale = kLargestI8 / std::sqrt(static_cast<float>(head_size));
    }
    if (value_type != kBf16)
      op.value_scales = make.random(kF32, {1, key_heads * head_size}, bell(8, 1));
    if (value_type == kE4m3 && query_type != kBf16) {
      op.values = op.values.reshape({cache[0], key_heads, head_size, tokens}).permute({0, 1, 3, 2});
    }
    if (heads > 0) op.queries = make.output("queries", query_type, {m(), heads * head_size});
    if (first_values == FirstValues::kWritten) {
      op.first_values = make.output("first_values", kBf16, {m(), key_heads * head_size});
    } else if (first_values == FirstValues::kMixed) {
      op.first_values = make.updated("first_values", kBf16, {m(), key_heads * head_size});
      op.value_mix = make.random(kF32, {1}, bell(0.3, 0.02));
    }
    return op;
  }
};

}  // namespace

void add_qkv_cases(CaseList& list) {
  list.has_static_shapes = true;
  using enum FirstValues;
  for (const waypoint::Preset& preset : waypoint::kPresets) {
    const int64_t tokens = preset.tokens();
    list.add(kProduction, preset.label("first_layer"),
             QkvSpec{.tokens = tokens, .first_values = kWritten});
    for (const waypoint::Mode& mode : waypoint::kModes) {
      list.add(
          kProduction, preset.label(mode.label("layer")),
          QkvSpec{
              .worlds = mode.groups, .tokens = tokens, .groups = mode.groups, .type = mode.type});
    }
    list.add(kProduction, preset.label("no_queries"), QkvSpec{.tokens = tokens, .heads = 0});
  }
  list.add(kProduction, "layer_8_worlds", QkvSpec{.worlds = 8, .tokens = waypoint::k360p.tokens()});

  const auto add = list.adder<QkvSpec>(kSmall);
  add("first_layer",
      {.tokens = 32, .k = 256, .heads = 4, .key_heads = 2, .first_values = kWritten});
  add("layer", {.tokens = 128, .k = 128, .heads = 4, .key_heads = 2});
  add("no_queries", {.tokens = 64, .k = 64, .heads = 0, .key_heads = 2});
  add("deep", {.tokens = 32, .k = 2048, .heads = 2, .key_heads = 1});
  add("ragged_worlds",
      {.worlds = 3, .tokens = 45, .k = 72, .heads = 3, .key_heads = 1, .groups = 3});
  add("head_32", {.worlds = 2, .tokens = 20, .k = 96, .heads = 3, .key_heads = 3, .head_size = 32});
  add("head_128", {.tokens = 70,
                   .k = 64,
                   .heads = 2,
                   .key_heads = 1,
                   .head_size = 128,
                   .first_values = kAbsent});
  add("fp8", {.worlds = 3, .tokens = 48, .k = 256, .heads = 4, .key_heads = 2, .type = kE4m3});
  add("fp8_cache_only",
      {.tokens = 45, .k = 72, .heads = 3, .key_heads = 1, .head_size = 32, .cache_type = kE4m3});
  add("to_fp8", {.tokens = 64,
                 .k = 64,
                 .heads = 2,
                 .key_heads = 1,
                 .first_values = kWritten,
                 .query_type = kE4m3,
                 .cache_type = kE4m3});
  add("int8", {.worlds = 3, .tokens = 45, .k = 208, .heads = 4, .key_heads = 2, .type = kI8});
  add("int8_fp8",
      {.tokens = 48, .k = 128, .heads = 2, .key_heads = 1, .type = kI8, .value_type = kE4m3});
  add("f16_accum", {.tokens = 64, .k = 256, .heads = 2, .key_heads = 1, .type = kF16});
  add("one_token", {.worlds = 2, .tokens = 1, .k = 64, .heads = 1, .key_heads = 1});
}

}  // namespace quark::ops
