#include "quark/engine/world.h"

#include <utility>

#include "core/check.h"
#include "engine/executor_state.h"

namespace quark {

World::Impl::Impl(std::shared_ptr<Executor::Impl> owner, uint64_t seed)
    : executor(std::move(owner)), state{.seed = seed} {
  const std::scoped_lock lock(executor->mutex, executor->slots_mutex);
  while (executor->used_slots.contains(state.slot)) ++state.slot;
  require(state.slot < executor->capacity, "the executor is full: it was made with max_worlds = {}",
          executor->capacity);
  executor->stepper.reset(state);
  executor->used_slots.insert(state.slot);
}

World::Impl::~Impl() {
  const std::scoped_lock lock(executor->slots_mutex);
  executor->used_slots.erase(state.slot);
}

World::World(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
World::World(World&&) noexcept = default;
World& World::operator=(World&&) noexcept = default;
World::~World() = default;

World::Impl& World::impl() const {
  require(impl_ != nullptr, "this world has been moved from");
  return *impl_;
}

uint64_t World::seed() const {
  const std::scoped_lock lock(impl().executor->mutex);
  return impl_->state.seed;
}

int64_t World::frame() const {
  const std::scoped_lock lock(impl().executor->mutex);
  return impl_->state.frame;
}

void World::reset() { reset(seed()); }

void World::reset(uint64_t seed) {
  const std::scoped_lock lock(impl().executor->mutex);
  impl_->executor->stepper.reset(impl_->state);
  impl_->state.seed = seed;
}

}  // namespace quark
