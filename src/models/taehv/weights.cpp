#include "models/taehv/weights.h"

#include <string>

#include "core/check.h"
#include "models/arena.h"
#include "models/host_math.h"
#include "ops/pixels/pixels.h"

namespace quark::taehv {
namespace {

Weights take_weights(Arena& arena, int64_t latent_channels, const Widths& widths, bool f16_accum) {
  const auto unbiased = [&](int64_t out, int64_t in, int64_t size = 3) {
    return Filter{
        .weight = arena.take(arena.device().activation_type(DType::kF16), {out, size, size, in}),
        .f16_accum = f16_accum};
  };
  const auto biased = [&](int64_t out, int64_t in) {
    return Filter{unbiased(out, in).weight, arena.take(DType::kF32, {out}), f16_accum};
  };
  const auto take_blocks = [&](StageWeights& stage, int64_t width) {
    for (BlockWeights& block : stage.blocks) {
      block = {biased(width, 2 * width), biased(width, width), biased(width, width)};
    }
  };

  Weights weights{.encoder = {.first = biased(widths.encoder, ops::kCellChannels),
                              .last = biased(latent_channels, widths.encoder)},
                  .decoder = {.first = biased(widths.decoder.front(), latent_channels),
                              .last = biased(ops::kCellChannels, widths.decoder.back())}};
  for (int index = 0; index < kStages; ++index) {
    StageWeights& down = weights.encoder.stages[index];
    take_blocks(down, widths.encoder);
    down.resample = unbiased(widths.encoder, kEncoderStages[index].frame_factor * widths.encoder);

    StageWeights& up = weights.decoder.stages[index];
    take_blocks(up, widths.decoder[index]);
    up.resample = unbiased(4 * kDecoderStages[index].frame_factor * widths.decoder[index + 1],
                           widths.decoder[index], 2);
  }
  return weights;
}

/// Makes [4 out, 2, 2, in] of a 3 x 3 filter that follows nearest upsampling.
Tensor fold_upsampling(const Tensor& filter) {
  const int64_t out = filter.extent(0);
  const int64_t in = filter.extent(3);
  Tensor folded = host_zeros({4 * out, 2, 2, in});
  const std::span<const float> from = values_of(filter);
  const std::span<float> to = values_of(folded);
  for (int64_t row = 0; row < 4 * out; ++row) {
    const int64_t down = row / out / 2;
    const int64_t across = row / out % 2;
    for (int64_t tap = 0; tap < 9; ++tap) {
      const int64_t source = (down + tap / 3) / 2 * 2 + (across + tap % 3) / 2;
      for (int64_t i = 0; i < in; ++i)
        to[(row * 4 + source) * in + i] += from[(row % out * 9 + tap) * in + i];
    }
  }
  return folded;
}

class Loader {
 public:
  Loader(Device& device, const Checkpoint& checkpoint)
      : checkpoint_(checkpoint), uploader_(device) {}

  void load(const Weights& weights) {
    load_filter(weights.encoder.first, "encoder.0");
    load_filter(weights.encoder.last, "encoder.17");
    load_filter(weights.decoder.first, "decoder.1");
    load_filter(weights.decoder.last, "decoder.22");
    for (int index = 0; index < kStages; ++index) {
      load_stage(weights.encoder.stages[index], "encoder", kEncoderStages[index]);
      load_stage(weights.decoder.stages[index], "decoder", kDecoderStages[index]);
    }
    uploader_.finish();
  }

 private:
  /// As [out, y, x, in].
  Tensor read_weight(const std::string& layer) const {
    return checkpoint_.read(layer + ".weight").permute({0, 2, 3, 1});
  }

  /// The layers next to the pixels get zeros for the channels that pad a cell.
  void load_filter(const Filter& filter, const std::string& layer) {
    const Tensor stored = read_weight(layer);
    const Tensor weight = host_zeros(filter.weight.shape());
    const Tensor bias = host_zeros(filter.bias.shape());
    host_copy(stored, weight.slice(0, 0, stored.extent(0)).slice(3, 0, stored.extent(3)));
    host_copy(checkpoint_.read(layer + ".bias"), bias.slice(0, 0, stored.extent(0)));
    uploader_.put(filter.weight, weight);
    uploader_.put(filter.bias, bias);
  }

  void load_stage(const StageWeights& stage, const char* side, const StageLayout& layout) {
    for (int block = 0; block < kBlocksPerStage; ++block) {
      for (int i = 0; i < 3; ++i) {
        load_filter(stage.blocks[block][i],
                    fmt::format("{}.{}.conv.{}", side, layout.first_block + block, 2 * i));
      }
    }

    const Tensor spatial = to_f32(read_weight(fmt::format("{}.{}", side, layout.temporal + 1)));
    const Tensor temporal = read_weight(fmt::format("{}.{}.conv", side, layout.temporal));
    const int64_t width = spatial.extent(3);
    const Tensor taps = spatial.reshape({spatial.element_count() / width, width});
    const Tensor& resample = stage.resample.weight;
    const int64_t frames = temporal.extent(0) / width;
    const int64_t each = resample.extent(0) / frames;
    const Tensor parts = temporal.reshape({frames, width, temporal.extent(3)});
    for (int64_t frame = 0; frame < frames; ++frame) {
      const Tensor filter = host_gemm(taps, to_f32(parts.select(0, frame).permute({1, 0})))
                                .reshape({spatial.extent(0), 3, 3, temporal.extent(3)});
      uploader_.put(resample.slice(0, frame * each, (frame + 1) * each),
                    resample.extent(1) == 2 ? fold_upsampling(filter) : filter);
    }
  }

  const Checkpoint& checkpoint_;
  Uploader uploader_;
};

}  // namespace

Weights allocate_weights(Device& device, int64_t latent_channels, const Widths& widths,
                         bool f16_accum) {
  return Arena::lay_out(device, [&](Arena& arena) {
    return take_weights(arena, latent_channels, widths, f16_accum);
  });
}

Weights load_weights(Device& device, int64_t latent_channels, const Checkpoint& checkpoint,
                     bool f16_accum) {
  Weights weights = allocate_weights(device, latent_channels,
                                     read_widths(checkpoint, latent_channels), f16_accum);
  Loader(device, checkpoint).load(weights);
  return weights;
}

}  // namespace quark::taehv
