// What an `Executor` and its `World`s share.
#pragma once

#include <memory>
#include <mutex>
#include <set>

#include "engine/stepper.h"
#include "quark/engine/executor.h"

namespace quark {

struct Executor::Impl {
  Impl(const Model& shared_model, int max_worlds, Schedule chosen);

  /// Throws an `InputError` unless `world` is one of this executor's.
  engine::WorldState& state_of(const World* world) const;
  /// The form of a program that the schedule wants.
  engine::Program scheduled(engine::Program program) const;
  /// For when the results of new frames have been fetched.
  void after_advancing(std::span<engine::WorldState* const> worlds);

  const Model model;
  const int capacity;
  const Schedule schedule;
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
