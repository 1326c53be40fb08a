#include <algorithm>
#include <array>
#include <string>

#include "ops/cases/presets.h"
#include "ops/cases/shapes.h"
#include "ops/conv/conv.h"

namespace quark::ops {
namespace {

struct ConvSpec {
  static constexpr std::string_view kOp = "conv";

  int64_t worlds = 1;
  int64_t frames = 1;
  int64_t height = 0;  // Of the input.
  int64_t width = 0;
  int64_t in = 0;  // Channels of each input.
  int64_t out = 0;
  int64_t spread_frames = 0;  // If not 0, the op spreads each frame over so many.
  int64_t size = spread_frames > 0 ? 2 : 3;
  int stride = 1;
  bool second_input = false;  // The frame before, as in a memory block.
  bool bias = true;
  bool residual = false;
  Activation activation = kRelu;
  DType half = kF16;
  bool f16_accum = false;
  int64_t frame_step = 1;  // More than 1 leaves gaps between the images.

  double arithmetic_error() const { return f16_accum ? kF16AccumError : kGemmError; }
  int64_t out_extent(int64_t extent) const {
    return spread_frames > 0 ? 2 * extent : ceil_div(extent, stride);
  }
  int64_t out_frames() const { return frames * std::max<int64_t>(spread_frames, 1); }
  int64_t filters() const { return spread_frames > 0 ? 4 * spread_frames * out : out; }
  int64_t all_in() const { return second_input ? 2 * in : in; }

  Work work() const {
    const int64_t in_pixels = worlds * frames * height * width;
    const int64_t out_pixels = worlds * out_frames() * out_extent(height) * out_extent(width);
    const int64_t weights = out * size * size * all_in();
    return {.flops = static_cast<double>(2 * out_pixels * weights),
            .bytes = static_cast<double>(
                2 * (in_pixels * all_in() + weights + out_pixels * out * (residual ? 2 : 1)))};
  }

  Conv build(Operands& make) const {
    const int64_t earlier = second_input ? 1 : 0;
    const auto take_frames = [&](const Tensor& images, int64_t first, int64_t count) {
      return images.slice(1, first * frame_step, (first + count) * frame_step, frame_step);
    };
    const Tensor inputs =
        make.random(half, {worlds, (earlier + frames) * frame_step, height, width, in});
    Shape shape = {worlds, out_frames() * frame_step, out_extent(height), out_extent(width), out};

    Conv op{.input = take_frames(inputs, earlier, frames),
            .second_input = second_input ? take_frames(inputs, 0, frames) : Tensor(),
            .weight = make.weight(half, {filters(), size, size, all_in()}),
            .bias = bias ? make.random(kF32, {filters()}, bell(0, 0.5)) : Tensor(),
            .stride = stride,
            .spread = spread_frames > 0,
            .activation = activation,
            .f16_accum = f16_accum,
            .out = take_frames(make.output("out", half, shape), 0, out_frames())};
    shape[1] = frames;
    if (residual) op.residual = make.random(half, shape);
    return op;
  }
};

/// Adds the autoencoder's layers at one preset.
struct Layers {
  CaseList& list;
  const waypoint::Preset& preset;
  bool f16_accum = false;

  /// `scale` is the size of the layer's input, in latents.
  void add(const std::string& name, int64_t scale, ConvSpec spec) const {
    spec.height = scale * preset.latent_height;
    spec.width = scale * preset.latent_width;
    spec.f16_accum = f16_accum;
    list.add(kProduction, preset.label(f16_accum ? name + "_f16" : name), spec);
  }

  void add_memory_block(const std::string& stage, int64_t scale, int64_t frames,
                        int64_t width) const {
    add(stage + "_join", scale,
        {.frames = frames, .in = width, .out = width, .second_input = true});
    add(stage + "_middle", scale, {.frames = frames, .in = width, .out = width});
    add(stage + "_residual", scale,
        {.frames = frames, .in = width, .out = width, .residual = true});
  }
};

void add_decoder(const Layers& layers) {
  constexpr std::array<int64_t, 4> kWidths = {256, 128, 64, 64};
  layers.add("decoder_first", 1, {.in = waypoint::kLatentChannels, .out = kWidths[0]});
  for (int stage = 0; stage < 3; ++stage) {
    const std::string name = "decoder" + std::to_string(stage);
    const bool is_last = stage == 2;
    const int64_t frames = is_last ? 2 : 1;
    layers.add_memory_block(name, 1 << stage, frames, kWidths[stage]);
    layers.add(name + "_upsample", 1 << stage,
               {.frames = frames,
                .in = kWidths[stage],
                .out = kWidths[stage + 1],
                .spread_frames = stage == 0 ? 1 : 2,
                .bias = false,
                .activation = is_last ? kRelu : kNone});
  }
  layers.add("decoder_last", 8, {.frames = 4, .in = kWidths[3], .out = 16, .activation = kNone});
}

/// Its first memory blocks have the shapes of the decoder's last.
void add_encoder(const Layers& layers) {
  const auto halving = [](int64_t frames, bool joins) {
    return ConvSpec{.frames = frames,
                    .in = 64,
                    .out = 64,
                    .stride = 2,
                    .second_input = joins,
                    .bias = false,
                    .activation = kNone};
  };
  layers.add("encoder_first", 8, {.frames = 4, .in = 16, .out = 64});
  layers.add("encoder0_halve", 8, halving(2, true));
  layers.add("encoder1_halve", 4, halving(1, true));
  layers.add_memory_block("encoder1", 2, 1, 64);
  layers.add("encoder2_halve", 2, halving(1, false));
  layers.add_memory_block("encoder2", 1, 1, 64);
  layers.add("encoder_last", 1, {.in = 64, .out = waypoint::kLatentChannels, .activation = kNone});
}

}  // namespace

void add_conv_cases(CaseList& list) {
  list.has_static_shapes = true;
  for (const waypoint::Preset& preset : waypoint::kPresets) {
    for (const bool f16_accum : {false, true}) add_decoder({list, preset, f16_accum});
  }
  add_encoder({list, waypoint::k720p});

  const auto add = list.adder<ConvSpec>(kSmall);
  add("plain", {.height = 16, .width = 16, .in = 64, .out = 64});
  add("residual", {.frames = 2, .height = 4, .width = 16, .in = 32, .out = 32, .residual = true});
  add("second_input",
      {.frames = 2, .height = 4, .width = 8, .in = 64, .out = 64, .second_input = true});
  add("many_tiles", {.height = 72, .width = 250, .in = 8, .out = 8});
  add("wide", {.height = 4, .width = 8, .in = 128, .out = 136});
  add("upsample", {.frames = 2,
                   .height = 4,
                   .width = 8,
                   .in = 64,
                   .out = 32,
                   .spread_frames = 2,
                   .bias = false,
                   .activation = kNone,
                   .frame_step = 2});
  add("stride_2", {.frames = 2,
                   .height = 8,
                   .width = 16,
                   .in = 32,
                   .out = 32,
                   .stride = 2,
                   .second_input = true,
                   .bias = false,
                   .activation = kNone,
                   .frame_step = 2});
  add("to_cells", {.height = 3, .width = 136, .in = 64, .out = 16, .activation = kNone});
  add("from_cells", {.frames = 2, .height = 8, .width = 16, .in = 16, .out = 64});

  add("ragged", {.worlds = 2,
                 .frames = 2,
                 .height = 5,
                 .width = 7,
                 .in = 24,
                 .out = 40,
                 .second_input = true,
                 .residual = true,
                 .frame_step = 3});
  add("ragged_stride_2", {.height = 9, .width = 13, .in = 72, .out = 72, .stride = 2});
  add("ragged_upsample",
      {.worlds = 2, .height = 3, .width = 5, .in = 8, .out = 8, .spread_frames = 3});
  add("bf16_1x1", {.height = 6,
                   .width = 25,
                   .in = 40,
                   .out = 72,
                   .size = 1,
                   .activation = kSilu,
                   .half = kBf16});
  add("f16_accum",
      {.height = 9, .width = 16, .in = 64, .out = 64, .residual = true, .f16_accum = true});
  add("one_pixel", {.frames = 3, .height = 1, .width = 1, .in = 8, .out = 64});
}

}  // namespace quark::ops
