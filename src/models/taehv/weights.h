// The autoencoder's weights, in the form that `ops::Conv` takes.
#pragma once

#include <array>

#include "models/taehv/layout.h"
#include "ops/conv/conv.h"
#include "runtime/device.h"

namespace quark::taehv {

struct Filter {
  Tensor weight;
  Tensor bias;  // May be absent.
  bool f16_accum = false;

  int64_t out_channels() const { return weight.extent(0); }
  /// Runs `op` with this filter.
  void run(Queue& queue, ops::Conv op) const {
    op.weight = weight;
    op.bias = bias;
    op.f16_accum = f16_accum;
    ops::run(queue, op);
  }
};

using BlockWeights = std::array<Filter, 3>;

struct StageWeights {
  std::array<BlockWeights, kBlocksPerStage> blocks;
  /// The change of resolution. Its 1x1 convolution has no bias, so it folds into the 3x3 one
  /// exactly, borders included. So does the decoder's upsampling: it leaves each output pixel only
  /// 2 x 2 distinct inputs, which is what `Conv::spread` is for.
  Filter resample;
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
Weights allocate_weights(Device& device, int64_t latent_channels, const Widths& widths,
                         bool f16_accum);

Weights load_weights(Device& device, int64_t latent_channels, const Checkpoint& checkpoint,
                     bool f16_accum);

}  // namespace quark::taehv
