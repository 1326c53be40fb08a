// The memory that the transformer writes.
#pragma once

#include <cstdint>
#include <vector>

#include "models/arena.h"
#include "models/waypoint/weights.h"

namespace quark::waypoint {

/// One layer's keys and values for all worlds, as [worlds * pages of its `Ring`, Hkv, T, D].
struct LayerCache {
  Tensor keys;
  Tensor values;
};

/// Scratch memory. Each tensor has a row for each token of a batch, or else for each world.
struct Activations {
  Tensor patches;       // f32: the latent being denoised.
  Tensor patches_half;  // The same, as a product takes it.

  Tensor x;        // f32: the residual stream.
  Tensor scaled;   // x times the next branch's scale, not yet normalised.
  Tensor squares;  // What the next branch normalises by.

  Tensor queries;
  Tensor first_values;
  Tensor attended;
  Tensor hidden;

  Tensor control_hidden;  // These have a row for each world, and are absent without controls.
  Tensor control;
  Tensor control_squares;
  Tensor control_biases;
};

struct Workspace {
  int64_t max_worlds = 0;
  std::vector<LayerCache> cache;
  Activations activations;

  static Workspace take(Arena& arena, const Weights& weights, int64_t max_worlds);

  /// The part of `activations` that a smaller batch uses.
  Activations for_batch(int64_t worlds) const;
};

}  // namespace quark::waypoint
