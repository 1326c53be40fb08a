// How far a precision strays from f32 on a trained model, one step at a time. Free runs part ways
// in any precision, so each step starts from the frames that the CPU made, with the CPU's noise.

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <numeric>
#include <string>
#include <vector>

#include "core/format.h"
#include "engine/precision_trial.h"
#include "io/controls.h"
#include "io/image.h"
#include "quark/engine/engine.h"

namespace quark {
namespace {

struct Options {
  std::vector<std::string> quants = {"bf16", "fp8"};
  std::string device = "cuda";
  std::string target;
  size_t steps = 0;
};

struct Step {
  Control control;
  Latent latent;
  Frames frames;
};

class Player {
 public:
  explicit Player(const ModelOptions& options)
      : stepper_(engine::load_model(engine::ModelFiles(demo_model_folder()), options), 1) {
    stepper_.reset(world_);
    const Frames picture = io::read_image(demo_model_folder() / "seed.png");
    std::vector<uint8_t> four;
    for (int i = 0; i < kFramesPerStep; ++i)
      four.insert(four.end(), picture.rgb.begin(), picture.rgb.end());
    stepper_.set_frames(four, picture.height, picture.width);
    stepper_.run(engine::kAppendFrames, world_);
  }

  Step step(const Control& control) {
    stepper_.run(engine::kStep, world_, control);
    return {control, stepper_.latent(0), stepper_.frames(0)};
  }

  void replace_latest(const Step& other) { stepper_.replace_latest(world_, other.latent); }

 private:
  engine::Stepper stepper_;
  engine::WorldState world_;
};

void run(const Options& options) {
  const io::Script script = io::read_controls(demo_model_folder() / "tour.json");
  std::vector<Control> tour(options.steps > 0 ? options.steps : script.steps());
  for (int64_t step = 0; step < std::ssize(tour); ++step) tour[step] = script.at(step);
  Player cpu({.device = "cpu"});
  std::vector<Step> reference;
  reference.reserve(tour.size());
  for (const Control& control : tour) reference.push_back(cpu.step(control));

  for (const std::string& quant : options.quants) {
    Player player({.device = options.device, .target = options.target, .quant = quant});
    std::vector<double> decibels;
    for (const Step& expected : reference) {
      decibels.push_back(engine::psnr(player.step(expected.control).frames, expected.frames));
      player.replace_latest(expected);
    }
    fmt::print("{}: PSNR over {} steps is {:.1f} dB on average, and {:.1f} at worst\n", quant,
               decibels.size(),
               std::reduce(decibels.begin(), decibels.end()) / static_cast<double>(decibels.size()),
               std::ranges::min(decibels));
  }
}

}  // namespace
}  // namespace quark

int main(int argc, char** argv) try {
  quark::Options options;
  CLI::App app("Compares precisions with f32 on the demo model's tour, one step at a time.");
  app.add_option("quants", options.quants, "As --quant takes them (default: bf16 and fp8)");
  app.add_option("--device", options.device, "cuda[:N] or sim");
  app.add_option("--target", options.target, "Use an older target's kernels, such as sm_86");
  app.add_option("--steps", options.steps, "How many (default: the whole tour)");
  CLI11_PARSE(app, argc, argv);
  quark::run(options);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "precision_bench: %s\n", error.what());
  return 2;
}
