#include "quark/engine/engine.h"

#include <utility>

namespace quark {

Engine::Engine(const std::filesystem::path& folder, const ModelOptions& options,
               std::optional<uint64_t> seed, Schedule schedule)
    : Engine(Model(folder, options), seed, schedule) {}

Engine::Engine(const Model& model, std::optional<uint64_t> seed, Schedule schedule)
    : executor_(model, 1, schedule), world_(executor_.create_world(seed)) {}

const Model& Engine::model() const { return executor_.model(); }

const World& Engine::world() const { return world_; }

World& Engine::world() { return world_; }

Frames Engine::append_frame(const Frames& frames, const Control& control) {
  return executor_.append_frame(world_, frames, control);
}

Frames Engine::gen_frame(const Control& control) {
  World* const world = &world_;
  return std::move(executor_.step({&world, 1}, {&control, 1}).front());
}

DeviceFrames Engine::submit_frame(const Control& control) {
  World* const world = &world_;
  return executor_.submit({&world, 1}, {&control, 1}).front();
}

void Engine::append_latent(const Latent& latent, const Control& control) {
  executor_.append_latent(world_, latent, control);
}

Latent Engine::gen_latent(const Control& control, const Latent* noise) {
  return executor_.gen_latent(world_, control, noise);
}

Frames Engine::decode(const Latent& latent) { return executor_.decode(world_, latent); }

void Engine::reset() { world_.reset(); }

void Engine::reset(uint64_t seed) { world_.reset(seed); }

}  // namespace quark
