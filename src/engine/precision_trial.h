// Measuring what a precision costs on one model, against bf16.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "engine/stepper.h"

namespace quark::engine {

/// Loads one model on one device, in any precision.
using ModelLoader = std::function<ModelPointer(const std::string& quant)>;
/// Gives one or four frames of the model's size to start from.
using OpeningFrames = std::function<Frames(const ModelInfo&)>;

/// The most that `Measurement::error` may be in the mode that `auto` picks, for any model.
inline constexpr double kErrorLimit = 0.025;

struct Measurement {
  std::string quant;  // As `ModelInfo` has it.
  /// The L2 distance from bf16's latents, relative to what its steps add to their noise.
  double error = 0;
  double psnr = 0;     // Of the frames, in dB. It is infinite for bf16 itself.
  double step_ms = 0;  // With a full KV cache. 0 unless the device is a GPU and `error` is finite.
  /// Each layer's share in how far the residual stream strays. All are 0 if it does not.
  std::vector<double> layer_losses;

  bool is_within_limit() const { return error <= kErrorLimit; }
};

/// Runs that go on from their own frames part ways in any precision. So every step starts from the
/// frames that bf16 made. Only one model and one world are on the device at a time.
class PrecisionTrial {
 public:
  static constexpr int kSteps = 8;

  /// Plays bf16. Without `opening`, the first frame comes from noise alone.
  explicit PrecisionTrial(ModelLoader load, OpeningFrames opening = {}, int steps = kSteps);

  /// Each precision is played once.
  Measurement measure(const std::string& quant);
  const std::vector<Measurement>& measurements() const { return measurements_; }

 private:
  struct Step {
    Latent noise;
    Latent latent;
    Frames frames;
  };
  struct Playthrough {
    std::optional<Latent> opening;
    std::vector<Step> steps;
    std::vector<std::vector<float>> streams;  // Some of their rows, as a `Probe` sees them.
  };

  Playthrough play(Stepper& stepper) const;

  ModelLoader load_;
  OpeningFrames opening_;
  int steps_;
  std::optional<Playthrough> reference_;
  std::vector<std::string> asked_;
  std::vector<Measurement> measurements_;
};

/// Adds up the error that `Measurement` defines.
class StepError {
 public:
  void add(const Latent& actual, const Latent& expected, const Latent& noise);
  double relative() const;

 private:
  double difference_ = 0;
  double update_ = 0;
};

double psnr(const Frames& a, const Frames& b);

}  // namespace quark::engine
