// TAEHV 1.5, by Ollin Boer Bohan: four RGB frames to one latent frame, and back.
//
// Latents are f32 [worlds, channels, height, width]. Pixels are u8 [4 worlds, height, width, 3], of
// any size. `slots`, i32 [worlds], says whose memory each row uses; it must be cleared first.
#pragma once

#include <array>
#include <cstdint>

#include "models/taehv/memory_blocks.h"

namespace quark::taehv {

/// A world's first latent is decoded this many extra times, to fill the decoder's memory.
inline constexpr int kPrimingDecodes = 3;

struct Geometry {
  int64_t latent_height = 0;
  int64_t latent_width = 0;
  int64_t max_worlds = 1;
};

/// Takes one world at a time.
class Encoder {
 public:
  Encoder(Arena& arena, const Weights& weights, const Geometry& geometry);

  /// Apart from `encode`, which can thus be recorded once for pictures of any size.
  void take_pixels(Queue& queue, const Tensor& pixels) const;
  void encode(Queue& queue, const Tensor& slots, const Tensor& latents) const;
  void forget(Stream& stream, int64_t slot) const;
  Tensor memory_of(int stage, int64_t slot) const { return stages_.at(stage).memory_of(slot); }

 private:
  SideWeights weights_;
  Tensor cells_;
  Tensor features_;
  std::array<MemoryBlocks, kStages> stages_;
  Tensor latent_;
};

class Decoder {
 public:
  Decoder(Arena& arena, const Weights& weights, const Geometry& geometry);

  void decode(Queue& queue, const Tensor& slots, const Tensor& latents, const Tensor& pixels) const;
  void forget(Stream& stream, int64_t slot) const;
  Tensor memory_of(int stage, int64_t slot) const { return stages_.at(stage).memory_of(slot); }

 private:
  SideWeights weights_;
  Tensor latents_;
  std::array<MemoryBlocks, kStages> stages_;
  Tensor features_;
  Tensor cells_;
};

}  // namespace quark::taehv
