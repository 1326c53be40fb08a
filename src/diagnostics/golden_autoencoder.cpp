// The autoencoder's case is a run of encodes and a run of decodes. Each has "<kind>.<n>.frames" and
// "<kind>.<n>.latent": one is the input, and the other is the result to expect.
#include <algorithm>
#include <cmath>

#include "core/check.h"
#include "diagnostics/golden_case.h"
#include "diagnostics/presets.h"
#include "engine/loaded_model.h"
#include "models/host_math.h"
#include "models/synthetic_checkpoint.h"
#include "models/taehv/autoencoder.h"
#include "runtime/transfer.h"

namespace quark::diagnostics {
namespace {

constexpr uint64_t kSeed = 1;

class AutoencoderCase {
 public:
  AutoencoderCase(const Checkpoint& expected, const Shape& latent, const ModelOptions& options)
      : expected_(expected),
        device_(open_device(options.device, options.target)),
        stream_(device_->create_stream()),
        tolerances_(tolerances_for(*device_)),
        weights_(taehv::load_weights(
            *device_, latent[0], SyntheticCheckpoint(taehv::published_shapes(latent[0], {}), kSeed),
            waypoint::Precision::choose(options.quant, *device_, preset_config("360p")).f16_accum)),
        geometry_{latent[1], latent[2]},
        slots_(make_zeros(*stream_, DType::kI32, {1})),
        latents_(Tensor::empty(*device_, DType::kF32, {1, latent[0], latent[1], latent[2]})) {}

  GoldenReport play() {
    play_encodes();
    play_decodes();
    return {device_->info().name, results_};
  }

 private:
  void play_encodes() {
    const taehv::Encoder encoder = Arena::lay_out(
        *device_, [&](Arena& arena) { return taehv::Encoder(arena, weights_, geometry_); });
    encoder.forget(*stream_, 0);
    for (const std::string& step : steps("encode")) {
      const Tensor frames = read_frames(step);
      const Tensor pixels = Tensor::empty(*device_, DType::kU8, frames.shape());
      upload(*stream_, pixels, frames.address(), DType::kU8);
      encoder.take_pixels(*stream_, pixels);
      encoder.encode(*stream_, slots_, latents_);
      const Tensor wanted = read_latent(step);
      results_.push_back({step + ".latent", "relative error",
                          relative_error(download_floats(*stream_, latents_), values_of(wanted)),
                          tolerances_.latent});
    }
  }

  void play_decodes() {
    const taehv::Decoder decoder = Arena::lay_out(
        *device_, [&](Arena& arena) { return taehv::Decoder(arena, weights_, geometry_); });
    decoder.forget(*stream_, 0);
    int decodes = 1 + taehv::kPrimingDecodes;
    for (const std::string& step : steps("decode")) {
      const Tensor wanted = read_frames(step);
      const Tensor pixels = Tensor::empty(*device_, DType::kU8, wanted.shape());
      upload(*stream_, latents_, read_latent(step).address(), DType::kF32);
      for (int i = 0; i < decodes; ++i) decoder.decode(*stream_, slots_, latents_, pixels);
      decodes = 1;
      compare_pixels(step + ".frames", download_floats(*stream_, pixels), wanted.data<uint8_t>());
    }
  }

  void compare_pixels(const std::string& name, const std::vector<float>& actual,
                      const uint8_t* wanted) {
    double worst = 0;
    double total = 0;
    for (size_t i = 0; i < actual.size(); ++i) {
      const double error = std::abs(double{actual[i]} - wanted[i]);
      worst = std::max(worst, error);
      total += error;
    }
    results_.push_back({name, "worst pixel", worst, tolerances_.worst_pixel});
    results_.push_back({name, "mean pixel error", total / static_cast<double>(actual.size()),
                        tolerances_.mean_pixel});
  }

  std::vector<std::string> steps(const char* kind) const {
    std::vector<std::string> names;
    while (expected_.find(fmt::format("{}.{}.latent", kind, names.size()))) {
      names.push_back(fmt::format("{}.{}", kind, names.size()));
    }
    return names;
  }

  Tensor read_latent(const std::string& step) const {
    expected_.expect(step + ".latent", latents_.select(0, 0).shape());
    return to_f32(expected_.read(step + ".latent"));
  }

  Tensor read_frames(const std::string& step) const {
    Tensor frames = expected_.read(step + ".frames");
    require(frames.dtype() == DType::kU8 && frames.rank() == 4 && frames.element_count() > 0 &&
                frames.extent(0) == taehv::kFramesPerLatent && frames.extent(3) == 3,
            "{}: '{}.frames' must be u8 [4, height, width, 3], but is {}", expected_.origin(), step,
            to_string(frames));
    return frames;
  }

  const Checkpoint& expected_;
  std::shared_ptr<Device> device_;
  std::unique_ptr<Stream> stream_;
  Tolerances tolerances_;
  taehv::Weights weights_;
  taehv::Geometry geometry_;
  Tensor slots_;
  Tensor latents_;
  std::vector<GoldenResult> results_;
};

}  // namespace

GoldenReport play_autoencoder_case(const Checkpoint& expected, const ModelOptions& options) {
  const Shape latent = expected.spec("decode.0.latent").shape;
  require(latent.size() == 3 && element_count(latent) > 0 && latent[0] % 8 == 0,
          "{}: a latent cannot have the shape {}", expected.origin(), to_string(latent));
  return AutoencoderCase(expected, latent, options).play();
}

}  // namespace quark::diagnostics
