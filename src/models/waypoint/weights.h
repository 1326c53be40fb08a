// The transformer's weights, in the form that its ops take.
#pragma once

#include <vector>

#include "models/waypoint/layout.h"
#include "quark/core/progress.h"
#include "runtime/device.h"

namespace quark::waypoint {

/// What the noise level does to a branch, as f32 tables with a row for each pass.
///
/// A branch begins with (rms(x) (1 + s) + b) W^T, which is r ((x (1 + s)) W^T) + b W^T for a scalar
/// r in each row. So the op that makes x applies `scale`, and the branch's first product adds
/// `bias`.
struct Modulation {
  Tensor scale;  // 1 + s
  Tensor bias;   // b W^T
  Tensor gate;
};

struct LayerWeights {
  Modulation attention;
  Tensor qkv;        // The three projections, stacked.
  Tensor value_mix;  // Absent in layer 0, and without a value residual.
  Tensor attention_out;

  Tensor control_in;  // These two are absent where the layer does not see the controls.
  Tensor control_out;

  Modulation mlp;
  Tensor mlp_in;
  Tensor mlp_out;
};

struct Weights {
  Config config;
  Tensor token_rotations;

  Tensor control_fc1;  // These three are absent if no layer sees the controls.
  Tensor control_fc2;
  Tensor control_biases;  // Each control layer's fc1_c, stacked.

  Tensor patchify;
  std::vector<LayerWeights> layers;

  Tensor head_scale;  // These two and `euler_steps` have a row for each pass.
  Tensor head_shift;
  Tensor unpatchify;
  Tensor unpatchify_bias;
  Tensor euler_steps;
};

/// With no values in them.
Weights allocate_weights(Device& device, const Config& config, DType matrix_type = DType::kBf16);

Weights load_weights(Device& device, const Config& config, const Checkpoint& checkpoint,
                     const Progress& progress);

}  // namespace quark::waypoint
