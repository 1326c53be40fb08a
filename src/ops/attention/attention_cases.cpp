#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "kernels/attention/plan.h"
#include "ops/attention/attention.h"
#include "ops/cases/presets.h"
#include "ops/cases/shapes.h"

namespace quark::ops {
namespace {

enum class Scores : uint8_t {
  kUsual,    // A deviation of 2, with a scale of ln 2, as in the model.
  kPeaked,   // A deviation of 5, so that a few keys take nearly all the weight.
  kHighest,  // All close to the limit.
  kLowest,
  kSpikes,  // Close to the upper limit for a few keys, and to the lower for the rest.
};

struct AttentionSpec {
  static constexpr std::string_view kOp = "attention";

  std::vector<int32_t> ages;  // How many pages each world sees.
  int64_t tokens = 0;
  int64_t heads = waypoint::kHeads;
  int64_t key_heads = waypoint::kKeyHeads;
  int64_t head_size = 64;
  Scores scores = Scores::kUsual;
  int fresh_pages = 0;
  DType type = kBf16;
  DType out = kBf16;
  bool f16_accum = false;
  bool fp8_values = false;  // Beside keys of i8.

  /// Rounding the softmax's numerators gives 1.7e-3 in bf16, and 5.5e-2 in e5m2.
  double arithmetic_error() const { return value_type() == kE4m3 ? 6e-2 : 2e-3; }
  bool runs_on(const ir::Target& target) const {
    return can_multiply(type, target) && can_multiply(value_type(), target) &&
           can_multiply(out, target);
  }
  double highest_score() const { return f16_accum ? 8 : value_type() == kE4m3 ? 9 : 38; }
  DType value_type() const {
    return f16_accum ? kF16 : fp8_values ? kE4m3 : type == kI8 ? kBf16 : type;
  }

  int64_t worlds() const { return std::ssize(ages); }
  int32_t pages_seen() const { return std::accumulate(ages.begin(), ages.end(), 0); }

  Work work() const {
    return {.flops = static_cast<double>(4 * tokens * tokens * pages_seen() * heads * head_size),
            .bytes = static_cast<double>(2 * size_of(type) * tokens * head_size *
                                         (worlds() * heads + pages_seen() * key_heads))};
  }

  /// Pages are listed out of order, and nobody sees page 0. Entries past a count are invalid.
  Tensor segments(Operands& make) const {
    const int64_t columns = 1 + std::ranges::max(ages);
    std::vector<int32_t> table(worlds() * (columns + 1), -1);
    int32_t first_page = 1;
    for (int64_t w = 0; w < worlds(); ++w) {
      int32_t* row = &table[w * (columns + 1)];
      row[0] = ages[w];
      for (int32_t i = 0; i < ages[w]; ++i) row[1 + i] = first_page + (i + ages[w] / 2) % ages[w];
      first_page += ages[w];
    }
    return make.integers({worlds(), columns + 1}, table).slice(1, 0, columns);
  }

  /// For an e4m3 result they are large, as a model's are, so that their means stay normal numbers.
  /// For sums in f16 they are close to their limit.
  Tensor values(Operands& make, const Shape& cache) const {
    const Distribution distribution =
        f16_accum ? bell(0.67 * largest_f16_value(type), 0.09 * largest_f16_value(type))
                  : bell(0, out == kE4m3 ? 16 : 1);
    if (value_type() != kE4m3) return make.history(value_type(), cache, distribution);
    return make.history(kE4m3, {cache[0], cache[1], cache[3], cache[2]}, distribution)
        .permute({0, 1, 3, 2});
  }

  Attention build(Operands& make) const {
    const Shape rows = {worlds() * tokens, heads * head_size};
    const Shape cache = {1 + pages_seen(), key_heads, tokens, head_size};
    FrameAttention op{.values = values(make, cache),
                      .segments = segments(make),
                      .out = make.output_activation("out", out, rows),
                      .bounded = true};
    double scale = highest_score() / static_cast<double>(head_size);
    if (scores == Scores::kUsual)
      scale = type == kI8 ? 1 / std::sqrt(head_size) : std::numbers::ln2;
    const double deviation = (type == kBf16   ? 2
                              : type == kE4m3 ? 1.5
                                              : 1) /
                             (scale * std::sqrt(head_size));
    if (scores == Scores::kPeaked && value_type() == kE4m3) scale *= 1.5;
    if (type == kI8) scale /= Operands::kI8Gain * Operands::kI8Gain;
    const bool is_piecewise = type == kI8 && f16_accum;
    op.scale = is_piecewise ? kF16BitsScale : scale;
    const double gain = is_piecewise ? scale / kF16BitsScale : 1;  // The queries make up for it.
    if (scores == Scores::kUsual) {
      op.queries = make.random(type, rows, bell(0, deviation * gain));
      op.keys = make.history(type, cache, bell(0, 1));
    } else if (scores == Scores::kPeaked) {
      const Distribution signs = [](float sample) { return std::copysign(1.0F, sample); };
      op.queries = make.random(type, rows, signs);
      op.keys = make.history(type, cache, signs);
    } else {
      op.queries =
          make.random(type, rows, bell(scores == Scores::kLowest ? -gain : gain, 0.04 * gain));
      op.keys = make.floats(type, cache, [&](int64_t index, float sample) {
        const bool opposed = scores == Scores::kSpikes && index / head_size % 37 != 0;
        return (opposed ? -1.0F : 1.0F) + 0.04F * sample;
      });
    }
    Attention whole = over_frames(make.queue(), op);
    whole.fresh_pages = fresh_pages;
    whole.is_piecewise = is_piecewise;
    if (is_piecewise) whole.out_gain = 512;
    if (out == kE4m3)
      whole.out_squares =
          make.square_sums("out_squares", kF32, square_sums_shape(rows[0], rows[1]));
    if (out == kI8) {
      whole.out_scale = make.random(kF32, {1, rows[1]}, bell(1, 0.1));
      whole.out_block_scales =
          make.output("block_scales", kBf16, block_scales_shape(rows[0], rows[1]));
    }
    return whole;
  }
};

}  // namespace

void add_sequence_cases(CaseList& list);

void add_attention_cases(CaseList& list) {
  add_sequence_cases(list);
  list.has_static_shapes = true;
  using enum Scores;
  const auto fp8 = [](AttentionSpec spec) {
    spec.type = spec.out = kE4m3;
    return spec;
  };
  const auto add_production = [&](std::string_view name, AttentionSpec spec) {
    spec.fresh_pages = 2;
    list.add(kProduction, name, spec);
  };
  for (const waypoint::Preset& preset : waypoint::kPresets) {
    const int64_t tokens = preset.tokens();
    for (const waypoint::Mode& mode : waypoint::kModes) {
      add_production(preset.label(mode.label("local")), {.ages = std::vector(mode.groups, 16),
                                                         .tokens = tokens,
                                                         .type = mode.type,
                                                         .out = mode.type,
                                                         .f16_accum = mode.type == kF16});
      if (mode.type != kI8) continue;
      for (const bool is_fp8 : {false, true}) {
        add_production(preset.label(mode.label("local") + (is_fp8 ? "_e4m3" : "_f16")),
                       {.ages = std::vector(mode.groups, 16),
                        .tokens = tokens,
                        .type = kI8,
                        .out = kI8,
                        .f16_accum = !is_fp8,
                        .fp8_values = is_fp8});
      }
    }
    add_production(preset.label("global"), {.ages = {17}, .tokens = tokens});
    add_production(preset.label("first_frame"), {.ages = {1}, .tokens = tokens});
    add_production(preset.label("peaked"), {.ages = {16}, .tokens = tokens, .scores = kPeaked});
  }
  add_production("mixed_ages_8_worlds",
                 {.ages = {17, 16, 5, 17, 9, 17, 12, 16}, .tokens = waypoint::k360p.tokens()});

  list.has_static_shapes = false;
  const auto add = list.adder<AttentionSpec>(kSmall);
  add("one_segment", {.ages = {1}, .tokens = 128, .heads = 4, .key_heads = 2});
  add("pipeline_wraps", {.ages = {10}, .tokens = 128, .heads = 2, .key_heads = 1});
  add("split_pipelines_wrap", {.ages = {34}, .tokens = 128, .heads = 2, .key_heads = 1});
  add("long_pages", {.ages = {2}, .tokens = 256, .heads = 2, .key_heads = 1});
  add("mixed_ages", {.ages = {4, 1, 3}, .tokens = 32, .heads = 4, .key_heads = 2});
  add("settled_history",
      {.ages = {3, 1}, .tokens = 128, .heads = 2, .key_heads = 1, .fresh_pages = 2});

  add("ragged", {.ages = {3, 2}, .tokens = 45, .heads = 3, .key_heads = 1});
  add("ragged_long", {.ages = {2}, .tokens = 150, .heads = 2, .key_heads = 2});
  add("head_32", {.ages = {3}, .tokens = 72, .heads = 4, .key_heads = 1, .head_size = 32});
  add("head_128", {.ages = {2}, .tokens = 72, .heads = 2, .key_heads = 1, .head_size = 128});
  add("one_token", {.ages = {5, 2}, .tokens = 1, .heads = 4, .key_heads = 2});

  add("peaked", {.ages = {3}, .tokens = 64, .heads = 2, .key_heads = 1, .scores = kPeaked});
  add("highest_scores",
      {.ages = {2}, .tokens = 40, .heads = 2, .key_heads = 1, .scores = kHighest});
  add("lowest_scores", {.ages = {2}, .tokens = 40, .heads = 2, .key_heads = 1, .scores = kLowest});
  add("spikes", {.ages = {3}, .tokens = 64, .heads = 2, .key_heads = 1, .scores = kSpikes});

  add("to_int8", {.ages = {2}, .tokens = 45, .heads = 2, .key_heads = 1, .out = kI8});
  add("int8_ragged",
      {.ages = {3, 1}, .tokens = 150, .heads = 3, .key_heads = 1, .type = kI8, .out = kI8});
  add("int8_head_32",
      {.ages = {3}, .tokens = 72, .heads = 2, .key_heads = 1, .head_size = 32, .type = kI8});
  add("int8_head_128", {.ages = {2},
                        .tokens = 40,
                        .heads = 1,
                        .key_heads = 1,
                        .head_size = 128,
                        .type = kI8,
                        .out = kI8});
  add("int8_spikes",
      {.ages = {3}, .tokens = 64, .heads = 2, .key_heads = 1, .scores = kSpikes, .type = kI8});
  for (const auto& [name, scores] : {std::pair{"f16_accum", kUsual},
                                     {"f16_accum_highest_scores", kHighest},
                                     {"f16_accum_lowest_scores", kLowest}}) {
    add(name, {.ages = {3},
               .tokens = 72,
               .heads = 2,
               .key_heads = 1,
               .scores = scores,
               .type = kF16,
               .f16_accum = true});
  }
  for (const auto& [name, scores] : {std::pair{"int8_f16_accum_highest_scores", kHighest},
                                     {"int8_f16_accum_lowest_scores", kLowest}}) {
    add(name, {.ages = {5},
               .tokens = 128,
               .heads = 1,
               .key_heads = 1,
               .scores = scores,
               .type = kI8,
               .f16_accum = true});
  }
  add("int8_f16_accum",
      {.ages = {3}, .tokens = 72, .heads = 2, .key_heads = 1, .type = kI8, .f16_accum = true});

  const auto int8_fp8 = [](AttentionSpec spec) {
    spec.type = spec.out = kI8;
    spec.fp8_values = true;
    return spec;
  };
  add("int8_fp8_ragged", int8_fp8({.ages = {3, 1}, .tokens = 144, .heads = 3, .key_heads = 1}));
  add("int8_fp8_split", int8_fp8({.ages = {16}, .tokens = 128, .heads = 1, .key_heads = 1}));
  for (const auto& [name, scores] :
       {std::pair{"int8_fp8_peaked", kPeaked}, {"int8_fp8_spikes", kSpikes}})
    add(name, int8_fp8({.ages = {5}, .tokens = 48, .heads = 2, .key_heads = 1, .scores = scores}));

  add("to_fp8", {.ages = {2}, .tokens = 45, .heads = 2, .key_heads = 1, .out = kE4m3});
  add("fp8_pipeline_wraps", fp8({.ages = {27}, .tokens = 128, .heads = 2, .key_heads = 1}));
  add("fp8_ragged", fp8({.ages = {3, 1}, .tokens = 144, .heads = 3, .key_heads = 1}));
  for (const auto& [name, scores] : {std::pair{"fp8_peaked", kPeaked},
                                     {"fp8_highest_scores", kHighest},
                                     {"fp8_lowest_scores", kLowest},
                                     {"fp8_spikes", kSpikes}}) {
    add(name,
        {.ages = {5}, .tokens = 48, .heads = 2, .key_heads = 1, .scores = scores, .type = kE4m3});
  }
}

}  // namespace quark::ops
