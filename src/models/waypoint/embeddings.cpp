#include "models/waypoint/embeddings.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/check.h"
#include "core/half.h"
#include "io/controls.h"
#include "models/waypoint/layout.h"

namespace quark::waypoint {
namespace {

constexpr int kPairsPerFrequency = 2;

double ratio(int64_t numerator, int64_t denominator) {
  return static_cast<double>(numerator) / static_cast<double>(denominator);
}

float bf16(double value) { return round_to_bf16(static_cast<float>(value)); }

// Double precision keeps the angle exact however long a world has run.
void append_rotation(std::vector<float>& rotations, double angle) {
  for (int pair = 0; pair < kPairsPerFrequency; ++pair) {
    rotations.push_back(static_cast<float>(std::cos(angle)));
    rotations.push_back(static_cast<float>(std::sin(angle)));
  }
}

}  // namespace

std::vector<float> pass_sigmas(const Config& config) {
  std::vector<float> sigmas = config.scheduler_sigmas;
  sigmas.back() = 0;
  return sigmas;
}

float euler_step(const Config& config, int64_t pass) {
  const std::vector<float>& sigmas = config.scheduler_sigmas;
  return round_to_bf16(round_to_bf16(sigmas[pass + 1]) - round_to_bf16(sigmas[pass]));
}

std::vector<float> fourier_features(std::span<const float> sigmas) {
  constexpr int64_t kFrequencies = kFourierFeatures / 2;
  std::vector<float> features(sigmas.size() * kFourierFeatures);
  for (size_t row = 0; row < sigmas.size(); ++row) {
    float* sines = &features[row * kFourierFeatures];
    float* cosines = sines + kFrequencies;
    for (int64_t i = 0; i < kFrequencies; ++i) {
      const float frequency = bf16(std::pow(10000.0, -ratio(i, kFrequencies - 1)));
      const float phase = round_to_bf16(sigmas[row]) * 1000 * frequency;
      sines[i] = std::numbers::sqrt2_v<float> * std::sin(phase);
      cosines[i] = std::numbers::sqrt2_v<float> * std::cos(phase);
    }
  }
  return features;
}

std::vector<float> token_rotations(const Config& config) {
  const int64_t frequencies = config.head_size() / 8 / kPairsPerFrequency;
  const double top = ratio(std::min(config.height, config.width), 2) * config.rope_nyquist_frac;
  std::vector<float> rotations;
  for (int64_t token = 0; token < config.tokens(); ++token) {
    const double x = ratio(2 * (token % config.width) + 1, config.width) - 1;
    const double y = ratio(2 * (token / config.width) + 1, config.height) - 1;
    for (const double position : {x, y}) {
      for (int64_t i = 0; i < frequencies; ++i) {
        const double cycles = std::lerp(1.0, top, ratio(i, frequencies - 1));
        append_rotation(rotations, position * bf16(std::numbers::pi * cycles));
      }
    }
  }
  return rotations;
}

std::vector<float> time_rotations(const Config& config, int64_t frame) {
  const int64_t frequencies = config.head_size() / 4 / kPairsPerFrequency;
  const auto time = static_cast<double>(frame * config.time_stride);
  std::vector<float> rotations;
  for (int64_t i = 0; i < frequencies; ++i) {
    append_rotation(rotations, time * bf16(std::pow(config.rope_theta, -ratio(i, frequencies))));
  }
  return rotations;
}

int64_t padded_control_features(const Config& config) {
  return round_up(config.control_features(), 8);
}

std::vector<float> control_features(const Config& config, const Control& control) {
  using io::kMaxMouse;
  require(std::abs(control.mouse_dx) <= kMaxMouse && std::abs(control.mouse_dy) <= kMaxMouse,
          "the mouse's velocity must lie within -{0}..{0}, but is ({1}, {2})", kMaxMouse,
          control.mouse_dx, control.mouse_dy);
  require(control.scroll_wheel >= -1 && control.scroll_wheel <= 1,
          "the scroll wheel must be -1, 0 or 1, but is {}", control.scroll_wheel);

  std::vector<float> features(padded_control_features(config));
  features[0] = round_to_bf16(control.mouse_dx);
  features[1] = round_to_bf16(control.mouse_dy);
  for (const int button : control.buttons) {
    require(button >= 0 && button < config.n_buttons,
            "this model has no button {}: its codes lie below {}", button, config.n_buttons);
    features[2 + button] = 1;
  }
  features[2 + config.n_buttons] = static_cast<float>(control.scroll_wheel);
  return features;
}

}  // namespace quark::waypoint
