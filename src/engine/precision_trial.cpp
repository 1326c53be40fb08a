#include "engine/precision_trial.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/format.h"
#include "engine/step_timer.h"
#include "runtime/transfer.h"

namespace quark::engine {
namespace {

constexpr int kTimedSteps = 10;
constexpr int64_t kProbedRows = 32;

/// It walks, and turns to one side and then the other.
Control control_for(int step, const ModelInfo& model) {
  constexpr double kPixels = 60;
  Control control{
      .mouse_dx = static_cast<float>((step / 4 % 2 == 0 ? 1 : -1) * kPixels * model.mouse_scale)};
  if (model.button_count > 'W') control.buttons = {'W'};
  return control;
}

/// Each channel counts against its own size, or a few massive ones would hide all the others.
double added_error(const std::vector<std::vector<float>>& actual,
                   const std::vector<std::vector<float>>& expected, size_t after, size_t width) {
  std::vector<double> added(width);
  std::vector<double> sizes(width);
  for (size_t i = 0; i < expected[after].size(); ++i) {
    const double before = actual[after - 1][i] - expected[after - 1][i];
    added[i % width] += std::pow(actual[after][i] - expected[after][i] - before, 2);
    sizes[i % width] += std::pow(expected[after][i], 2);
  }
  return std::inner_product(added.begin(), added.end(), sizes.begin(), 0.0, std::plus(),
                            [](double error, double size) { return size > 0 ? error / size : 0; });
}

/// Where the stream stops being finite, that layer has lost all.
std::vector<double> layer_losses(const std::vector<std::vector<float>>& actual,
                                 const std::vector<std::vector<float>>& expected,
                                 const io::Config& config) {
  std::vector<double> losses(config.n_layers);
  for (size_t after = 1; after < expected.size(); ++after) {
    const size_t place = after % (losses.size() + 1);
    if (place == 0) continue;
    const double added = added_error(actual, expected, after, config.d_model);
    if (!std::isfinite(added)) {
      std::ranges::fill(losses, 0);
      losses[place - 1] = 1;
      return losses;
    }
    losses[place - 1] += added;
  }
  const double total = std::reduce(losses.begin(), losses.end());
  for (double& loss : losses) loss = total > 0 ? loss / total : 0;
  return losses;
}

}  // namespace

PrecisionTrial::PrecisionTrial(ModelLoader load, OpeningFrames opening, int steps)
    : load_(std::move(load)), opening_(std::move(opening)), steps_(steps) {
  measure("bf16");
}

PrecisionTrial::Playthrough PrecisionTrial::play(Stepper& stepper) const {
  const LoadedModel& model = stepper.model();
  Playthrough played;
  WorldState world;
  stepper.reset(world);
  if (opening_) {
    const Frames frames = opening_(model.info);
    std::vector<uint8_t> four;
    for (int i = 0; i < kFramesPerStep; ++i)
      std::ranges::copy(frames.frame(i % frames.count), std::back_inserter(four));
    stepper.set_frames(four, frames.height, frames.width);
    stepper.run(kAppendFrames, world);
    played.opening = stepper.latent(0);
    if (reference_ && reference_->opening) stepper.replace_latest(world, *reference_->opening);
  }
  for (int index = 0; index < steps_; ++index) {
    const Control control = control_for(index, model.info);
    if (index + 1 == steps_) {
      stepper.probe(world, control, [&](const Tensor& stream) {
        const int64_t rows = stream.extent(0);
        played.streams.push_back(download_floats(
            stepper.stream(), stream.slice(0, 0, rows, ceil_div(rows, kProbedRows))));
      });
    }
    Step& step = played.steps.emplace_back();
    stepper.run({.noise = true}, world, control);
    step.noise = stepper.latent(0);
    stepper.run(kStep, world, control);
    step.latent = stepper.latent(0);
    step.frames = stepper.frames(0);
    if (reference_) stepper.replace_latest(world, reference_->steps[index].latent);
    if (model.progress) model.progress("Measuring " + model.info.quant, index + 1, steps_);
  }
  return played;
}

Measurement PrecisionTrial::measure(const std::string& quant) {
  for (size_t i = 0; i < asked_.size(); ++i) {
    if (quant == asked_[i] || quant == measurements_[i].quant) return measurements_[i];
  }

  const ModelPointer model = load_(quant);
  StepTimer timer(model);
  const Playthrough played = play(timer.stepper());
  if (!reference_) reference_ = played;

  Measurement result{
      .quant = model->info.quant,
      .layer_losses = layer_losses(played.streams, reference_->streams, model->config())};
  StepError error;
  for (int index = 0; index < steps_; ++index) {
    const Step& expected = reference_->steps[index];
    error.add(played.steps[index].latent, expected.latent, expected.noise);
    result.psnr += psnr(played.steps[index].frames, expected.frames) / steps_;
  }
  result.error = error.relative();
  if (model->device->info().is_gpu() && std::isfinite(result.error))
    result.step_ms = timer.time(kStep, kTimedSteps, "Timing " + result.quant).median_ms;
  asked_.push_back(quant);
  return measurements_.emplace_back(std::move(result));
}

void StepError::add(const Latent& actual, const Latent& expected, const Latent& noise) {
  for (size_t i = 0; i < expected.values.size(); ++i) {
    difference_ += std::pow(actual.values[i] - expected.values[i], 2);
    update_ += std::pow(expected.values[i] - noise.values[i], 2);
  }
}

double StepError::relative() const {
  return difference_ == 0 ? 0 : std::sqrt(difference_ / update_);
}

double psnr(const Frames& a, const Frames& b) {
  int64_t squares = 0;
  for (size_t i = 0; i < a.rgb.size(); ++i) {
    const int64_t difference = a.rgb[i] - b.rgb[i];
    squares += difference * difference;
  }
  return 10 *
         std::log10(255.0 * 255 * static_cast<double>(a.rgb.size()) / static_cast<double>(squares));
}

}  // namespace quark::engine
