#pragma once

#include <cstdint>

#include "models/arena.h"
#include "models/taehv/weights.h"

namespace quark::taehv {

/// A stage's three residual blocks. Each sees its input for a frame and for the frame before, so
/// each world has a memory: the three inputs for its latest frame.
///
/// In `timeline_` the remembered frame lies just before the new ones. "The frame before" is then a
/// view, and one copy moves the memory of all three blocks.
class MemoryBlocks {
 public:
  MemoryBlocks() = default;
  /// For up to `batch` worlds at once, of `max_worlds`. `image` is [frames, height, width,
  /// channels].
  MemoryBlocks(Arena& arena, int64_t batch, int64_t max_worlds, const Shape& image);

  /// Where the layer before must write, as [worlds, frames, height, width, channels].
  Tensor input(int64_t worlds) const { return block_input(0, worlds); }
  /// Returns the result, shaped as the input. `slots` says whose memory each row has.
  Tensor run(Queue& queue, const StageWeights& weights, const Tensor& slots) const;
  Tensor memory_of(int64_t slot) const { return memory_.select(0, slot); }

 private:
  Tensor block_input(int block, int64_t worlds, int64_t frames_back = 0) const;

  Tensor memory_;    // [max_worlds, blocks, height, width, channels]
  Tensor timeline_;  // [batch, 1 + frames, blocks, height, width, channels]
  Tensor first_hidden_;
  Tensor second_hidden_;
};

}  // namespace quark::taehv
