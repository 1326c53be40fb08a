#include "models/taehv/autoencoder.h"

#include "ops/pixels/pixels.h"
#include "quark/ops/copy.h"

namespace quark::taehv {
namespace {

using ops::Activation;

constexpr int64_t kCellsPerLatent = kPixelsPerLatent / 2;

/// [frames, height, width, channels], at `scale` times the latent's resolution.
Shape image_shape(const Geometry& geometry, int64_t frames, int64_t scale, int64_t channels) {
  return {frames, scale * geometry.latent_height, scale * geometry.latent_width, channels};
}

Tensor take_images(Arena& arena, int64_t worlds, Shape image) {
  image.insert(image.begin(), worlds);
  return arena.take(arena.device().activation_type(DType::kF16), image);
}

/// Frames `first`, `first + step` and so on.
Tensor every(const Tensor& images, int64_t step, int64_t first) {
  return images.slice(1, first, images.extent(1), step);
}

Tensor channels_last(const Tensor& latents) { return latents.permute({0, 2, 3, 1}); }

}  // namespace

Encoder::Encoder(Arena& arena, const Weights& weights, const Geometry& geometry)
    : weights_(weights.encoder) {
  const int64_t width = weights_.first.out_channels();
  int64_t frames = kFramesPerLatent;
  int64_t scale = kCellsPerLatent;
  cells_ = take_images(arena, 1, image_shape(geometry, frames, scale, ops::kCellChannels));
  features_ = take_images(arena, 1, image_shape(geometry, frames, scale, width));
  for (int index = 0; index < kStages; ++index) {
    frames /= kEncoderStages[index].frame_factor;
    scale /= 2;
    stages_[index] = {arena, 1, geometry.max_worlds, image_shape(geometry, frames, scale, width)};
  }
  latent_ = take_images(arena, 1, image_shape(geometry, 1, 1, weights_.last.out_channels()));
}

void Encoder::take_pixels(Queue& queue, const Tensor& pixels) const {
  ops::run(queue, ops::PixelsToCells{.pixels = pixels, .cells = cells_.select(0, 0)});
}

void Encoder::encode(Queue& queue, const Tensor& slots, const Tensor& latents) const {
  weights_.first.run(queue, {.input = cells_, .activation = Activation::kRelu, .out = features_});
  Tensor x = features_;
  for (int index = 0; index < kStages; ++index) {
    const int64_t joined = kEncoderStages[index].frame_factor;
    weights_.stages[index].resample.run(
        queue, {.input = every(x, joined, 0),
                .second_input = joined == 2 ? every(x, joined, 1) : Tensor(),
                .stride = 2,
                .out = stages_[index].input(1)});
    x = stages_[index].run(queue, weights_.stages[index], slots);
  }
  weights_.last.run(queue, {.input = x, .out = latent_});
  ops::run(queue, ops::Copy{.from = latent_.select(1, 0), .to = channels_last(latents)});
}

void Encoder::forget(Stream& stream, int64_t slot) const {
  for (const MemoryBlocks& stage : stages_) stream.fill(stage.memory_of(slot), std::byte{0});
}

Decoder::Decoder(Arena& arena, const Weights& weights, const Geometry& geometry)
    : weights_(weights.decoder) {
  const int64_t worlds = geometry.max_worlds;
  int64_t width = weights_.first.out_channels();
  int64_t frames = 1;
  int64_t scale = 1;
  latents_ =
      take_images(arena, worlds, image_shape(geometry, 1, 1, weights_.first.weight.extent(3)));
  for (int index = 0; index < kStages; ++index) {
    stages_[index] = {arena, worlds, worlds, image_shape(geometry, frames, scale, width)};
    width =
        weights_.stages[index].resample.out_channels() / (4 * kDecoderStages[index].frame_factor);
    frames *= kDecoderStages[index].frame_factor;
    scale *= 2;
  }
  features_ = take_images(arena, worlds, image_shape(geometry, frames, scale, width));
  cells_ = take_images(arena, worlds, image_shape(geometry, frames, scale, ops::kCellChannels));
}

void Decoder::decode(Queue& queue, const Tensor& slots, const Tensor& latents,
                     const Tensor& pixels) const {
  const int64_t worlds = slots.extent(0);
  const Tensor clamped = latents_.slice(0, 0, worlds);
  const Tensor features = features_.slice(0, 0, worlds);
  const Tensor cells = cells_.slice(0, 0, worlds);

  ops::run(queue, ops::Copy{.from = channels_last(latents),
                            .activation = Activation::kSoftClamp,
                            .to = clamped.select(1, 0)});
  weights_.first.run(
      queue,
      {.input = clamped, .activation = Activation::kRelu, .out = stages_.front().input(worlds)});
  for (int index = 0; index < kStages; ++index) {
    const StageWeights& stage = weights_.stages[index];
    const bool is_last = index + 1 == kStages;
    const Tensor x = stages_[index].run(queue, stage, slots);
    const Tensor next = is_last ? features : stages_[index + 1].input(worlds);
    stage.resample.run(queue, {.input = x,
                               .spread = true,
                               .activation = is_last ? Activation::kRelu : Activation::kNone,
                               .out = next});
  }
  weights_.last.run(queue, {.input = features, .out = cells});
  const Shape all_frames = {pixels.extent(0), cells.extent(2), cells.extent(3), cells.extent(4)};
  ops::run(queue, ops::CellsToPixels{.cells = cells.reshape(all_frames), .pixels = pixels});
}

void Decoder::forget(Stream& stream, int64_t slot) const {
  for (const MemoryBlocks& stage : stages_) stream.fill(stage.memory_of(slot), std::byte{0});
}

}  // namespace quark::taehv
