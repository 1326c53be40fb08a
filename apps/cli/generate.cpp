#include <algorithm>
#include <chrono>
#include <filesystem>
#include <system_error>
#include <vector>

#include "advice.h"
#include "commands.h"
#include "core/check.h"
#include "io/controls.h"
#include "io/image.h"
#include "messages.h"
#include "quark/engine/engine.h"
#include "video_output.h"

namespace quark::cli {
namespace {

namespace fs = std::filesystem;

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// One control for each step.
std::vector<Control> plan_steps(const GenerateOptions& options) {
  if (!options.controls) return std::vector<Control>(options.steps.value_or(kDefaultSteps));
  std::vector<Control> controls = io::read_controls(*options.controls);
  if (options.steps) controls.resize(*options.steps);
  require(!controls.empty(), "{} has no actions: add some, or give --steps", *options.controls);
  return controls;
}

std::optional<Frames> seed_picture(const fs::path& model) {
  std::error_code ignored;
  if (fs::exists(model / kSeedPicture, ignored)) return io::read_image(model / kSeedPicture);
  return std::nullopt;
}

bool is_demo(const fs::path& model) {
  try {
    std::error_code ignored;
    return fs::equivalent(model, demo_model_folder(), ignored);
  } catch (const InputError&) {
    return false;  // Other models work without it.
  }
}

}  // namespace

void generate(const GenerateOptions& options, const ModelOptions& model_options) {
  const std::vector<Control> controls = plan_steps(options);
  std::optional<Frames> picture;
  if (options.image) picture = io::read_image(*options.image);
  VideoOutput output(options.output);
  // Last, since it may be a long download.
  const fs::path folder = options.model ? model_folder(*options.model) : demo_model_folder();
  if (!picture) picture = seed_picture(folder);

  Engine engine(folder, model_options, options.seed);
  const ModelInfo& model = engine.model().info();
  if (options.image && is_demo(folder)) {
    print_note(
        "the demo model is a small stand-in that knows one place, and cannot continue your own "
        "picture. Overworld/Waypoint-1.5-1B can: give that name to --model");
  }
  output.start({model.frame_height, model.frame_width, model.frames_per_second});
  if (picture) engine.append_frame(io::fit_image(*picture, model.frame_height, model.frame_width));

  const Clock::time_point started = Clock::now();
  std::vector<double> step_seconds;
  for (int64_t step = 0; step < std::ssize(controls); ++step) {
    show_progress("Generating", step, std::ssize(controls));
    const Clock::time_point asked = Clock::now();
    const Frames frames = engine.gen_frame(controls[step]);
    if (step > 0)
      step_seconds.push_back(seconds_since(asked));  // The first also primes the decoder.
    output.write(frames);
  }
  output.finish();
  const double elapsed = seconds_since(started);
  std::ranges::sort(step_seconds);
  if (!step_seconds.empty())
    advise_if_slow(model, kFramesPerStep / step_seconds[step_seconds.size() / 2]);

  const int frames = kFramesPerStep * static_cast<int>(controls.size());
  print_result(fmt::format("Wrote {} frames of {} x {} to {}, at {:.1f} frames a second on {}{}{}",
                           frames, model.frame_width, model.frame_height, options.output,
                           frames / elapsed, model.device,
                           model.quant == "bf16" ? "" : " in " + model.quant,
                           is_demo(folder) ? ", with the demo model (a small stand-in)" : ""));
}

}  // namespace quark::cli
