#pragma once

#include "models/waypoint/step_table.h"
#include "models/waypoint/weights.h"
#include "models/waypoint/workspace.h"

namespace quark::waypoint {

// In both, `latents` is f32 [worlds, channels, height, width], and `inputs` has as many rows.

/// Turns the noise in `latents` into each world's next frame, and commits that.
void generate(Queue& queue, const Weights& weights, const Workspace& workspace,
              const StepInputs& inputs, const Tensor& latents);

/// Leaves the keys and values of `latents` in the cache, as those of each world's next frame.
void commit(Queue& queue, const Weights& weights, const Workspace& workspace,
            const StepInputs& inputs, const Tensor& latents);

}  // namespace quark::waypoint
