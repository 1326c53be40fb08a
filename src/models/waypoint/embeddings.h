// The model's fixed functions of sigma, position, time and controls. Each rounds to bf16 where the
// official engine does, since the weights were trained with those roundings.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "io/config.h"
#include "quark/core/control.h"

namespace quark::waypoint {

using io::Config;

/// The sigma of each pass over a frame: those that denoise it, and then 0 for the commit.
std::vector<float> pass_sigmas(const Config& config);
/// How much of its velocity a denoising pass adds to the latent.
float euler_step(const Config& config, int64_t pass);

/// [sigmas, 512]
std::vector<float> fourier_features(std::span<const float> sigmas);

/// [tokens, head_size / 2]: (cos, sin) for the pairs that turn by column, then by row.
std::vector<float> token_rotations(const Config& config);
/// [head_size / 2]: (cos, sin) for the pairs that turn with time.
std::vector<float> time_rotations(const Config& config, int64_t frame);

/// The controls' width, padded to what a GEMM takes.
int64_t padded_control_features(const Config& config);
/// Throws an `InputError` for a control that the model has no input for.
std::vector<float> control_features(const Config& config, const Control& control);

}  // namespace quark::waypoint
