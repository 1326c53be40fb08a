// What an `Executor` and its `World`s share.
#pragma once

#include <memory>
#include <mutex>
#include <set>

#include "engine/stepper.h"
#include "quark/engine/executor.h"

namespace quark {

struct Executor::Impl {
  Impl(const Model& shared_model, int max_worlds);

  /// Throws an `InputError` unless `world` is one of this executor's.
  engine::WorldState& state_of(const World* world) const;

  const Model model;
  const int capacity;
  std::mutex mutex;  // Guards the rest, and the worlds' states.
  engine::Stepper stepper;
  std::set<int32_t> used_slots;
};

struct World::Impl {
  /// Takes a free slot, or throws an `InputError`.
  Impl(std::shared_ptr<Executor::Impl> owner, uint64_t seed);
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl();

  const std::shared_ptr<Executor::Impl> executor;
  engine::WorldState state;
};

}  // namespace quark
