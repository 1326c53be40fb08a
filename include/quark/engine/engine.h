#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include "quark/engine/executor.h"

namespace quark {

/// A model, an executor and one world: all that a single player needs. `Executor` describes the
/// calls.
///
///     quark::Engine engine(quark::demo_model_folder());
///     engine.append_frame(picture);
///     quark::Frames next = engine.gen_frame({.buttons = {'W'}});
class Engine {
 public:
  explicit Engine(const std::filesystem::path& folder, const ModelOptions& options = {},
                  std::optional<uint64_t> seed = {}, Schedule schedule = Schedule::kThroughput);
  explicit Engine(const Model& model, std::optional<uint64_t> seed = {},
                  Schedule schedule = Schedule::kThroughput);

  const Model& model() const;
  const World& world() const;
  /// For saving and loading it.
  World& world();

  Frames append_frame(const Frames& frames, const Control& control = {});
  /// The next four frames.
  Frames gen_frame(const Control& control = {});
  DeviceFrames submit_frame(const Control& control = {});

  void append_latent(const Latent& latent, const Control& control = {});
  Latent gen_latent(const Control& control = {}, const Latent* noise = nullptr);
  Frames decode(const Latent& latent);

  void reset();
  void reset(uint64_t seed);

 private:
  Executor executor_;
  World world_;
};

}  // namespace quark
