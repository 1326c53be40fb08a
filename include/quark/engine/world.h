#pragma once

#include <cstdint>
#include <memory>

namespace quark {

/// One stream of video: its keys and values, autoencoder memory, noise seed and frame counter. It
/// holds a place in the `Executor` that made it, and gives the place back when destroyed.
class World {
 public:
  World(World&&) noexcept;
  World& operator=(World&&) noexcept;
  ~World();

  uint64_t seed() const;
  /// How many latent frames it has been given or has made since the last reset.
  int64_t frame() const;

  /// Forgets every frame. The same calls then give the same results again.
  void reset();
  /// Likewise, but with other noise.
  void reset(uint64_t seed);

 private:
  friend class Executor;
  struct Impl;

  explicit World(std::unique_ptr<Impl> impl);
  Impl& impl() const;

  std::unique_ptr<Impl> impl_;
};

}  // namespace quark
