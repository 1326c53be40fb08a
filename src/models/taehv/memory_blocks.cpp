#include "models/taehv/memory_blocks.h"

#include "quark/ops/copy.h"

namespace quark::taehv {

using ops::Activation;

MemoryBlocks::MemoryBlocks(Arena& arena, int64_t batch, int64_t max_worlds, const Shape& image) {
  const DType half = arena.device().activation_type(DType::kF16);
  const int64_t frames = image[0];
  const int64_t height = image[1];
  const int64_t width = image[2];
  const int64_t channels = image[3];
  memory_ = arena.take(half, {max_worlds, kBlocksPerStage, height, width, channels});
  timeline_ = arena.take(half, {batch, 1 + frames, kBlocksPerStage, height, width, channels});
  first_hidden_ = arena.take(half, {batch, frames, height, width, channels});
  second_hidden_ = arena.take(half, first_hidden_.shape());
}

Tensor MemoryBlocks::run(Queue& queue, const StageWeights& weights, const Tensor& slots) const {
  const int64_t worlds = slots.extent(0);
  const Tensor timeline = timeline_.slice(0, 0, worlds);
  const Tensor second_hidden = second_hidden_.slice(0, 0, worlds);
  Tensor first_hidden = first_hidden_.slice(0, 0, worlds);

  ops::run(queue, ops::CopyRows{.from = memory_, .from_rows = slots, .to = timeline.select(1, 0)});
  for (int block = 0; block < kBlocksPerStage; ++block) {
    const auto& [first, second, third] = weights.blocks[block];
    const bool is_last = block + 1 == kBlocksPerStage;
    first.run(queue, {.input = block_input(block, worlds),
                      .second_input = block_input(block, worlds, /*frames_back=*/1),
                      .activation = Activation::kRelu,
                      .out = first_hidden});
    second.run(queue,
               {.input = first_hidden, .activation = Activation::kRelu, .out = second_hidden});
    third.run(queue, {.input = second_hidden,
                      .residual = block_input(block, worlds),
                      .activation = Activation::kRelu,
                      .out = is_last ? first_hidden : block_input(block + 1, worlds)});
  }
  ops::run(queue, ops::CopyRows{.from = timeline.select(1, timeline.extent(1) - 1),
                                .to = memory_,
                                .to_rows = slots});
  return first_hidden;
}

Tensor MemoryBlocks::block_input(int block, int64_t worlds, int64_t frames_back) const {
  return timeline_.slice(0, 0, worlds)
      .slice(1, 1 - frames_back, timeline_.extent(1) - frames_back)
      .select(2, block);
}

}  // namespace quark::taehv
