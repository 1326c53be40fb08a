// The autoencoder's weights, in the form that `ops::Conv` takes.
#pragma once

#include <array>
#include <vector>

#include "models/taehv/layout.h"
#include "runtime/device.h"

namespace quark::taehv {

struct Filter {
  Tensor weight;
  Tensor bias;  // May be absent.

  int64_t out_channels() const { return weight.extent(0); }
};

using BlockWeights = std::array<Filter, 3>;

struct StageWeights {
  std::array<BlockWeights, kBlocksPerStage> blocks;
  /// The change of resolution. Its 1x1 convolution has no bias, so it folds into the 3x3 one
  /// exactly, borders included. The encoder has one filter, and the decoder one for each of the
  /// frames that a frame is split into.
  std::vector<Filter> resample;
};

/// The encoder's or the decoder's.
struct SideWeights {
  Filter first;
  std::array<StageWeights, kStages> stages;
  Filter last;
};

struct Weights {
  SideWeights encoder;
  SideWeights decoder;
};

/// With no values in them.
Weights allocate_weights(Device& device, int64_t latent_channels, const Widths& widths);

Weights load_weights(Device& device, int64_t latent_channels, const Checkpoint& checkpoint);

}  // namespace quark::taehv
