#include "runtime/pool.h"

#include <algorithm>
#include <bit>

#include "quark/core/error.h"
#include "runtime/gpu.h"

namespace quark {
namespace {

/// Of the device's memory. Other libraries in the process need the rest.
constexpr size_t kIdleShare = 16;

/// Eight sizes to an octave, so that tensors of nearly one size can follow each other.
size_t size_class(size_t bytes) {
  return round_up(std::max<size_t>(bytes, 1), std::max<size_t>(512, std::bit_floor(bytes) / 8));
}

}  // namespace

Tensor Pool::empty(DType dtype, Shape shape) {
  if (!device_->info().is_gpu()) return Tensor::empty(*device_, dtype, std::move(shape));
  gpu::require_own();
  const size_t bytes = size_class(Tensor::wrap(*device_, dtype, shape, nullptr, {}).span_bytes());
  Memory memory = take(bytes);
  std::byte* const address = memory.get();
  Memory lease(address, [self = shared_from_this(), bytes, held = std::move(memory)](
                            std::byte*) mutable { self->give_back(bytes, std::move(held)); });
  return Tensor::wrap(*device_, dtype, std::move(shape), address, std::move(lease));
}

Pool::Memory Pool::take(size_t bytes) {
  const std::scoped_lock lock(mutex_);
  if (auto found = idle_.extract(bytes)) {
    idle_bytes_ -= bytes;
    return std::move(found.mapped());
  }
  try {
    return device_->allocate(bytes);
  } catch (const OutOfMemoryError&) {
    idle_.clear();
    idle_bytes_ = 0;
    return device_->allocate(bytes);
  }
}

void Pool::give_back(size_t bytes, Memory memory) {
  if (gpu::is_inherited()) return;
  const std::scoped_lock lock(mutex_);
  const size_t most = device_->info().memory_bytes / kIdleShare;
  if (bytes > most) return;
  // Sizes that were used once must not keep out those in use now.
  if (idle_bytes_ + bytes > most) {
    idle_.clear();
    idle_bytes_ = 0;
  }
  idle_.emplace(bytes, std::move(memory));
  idle_bytes_ += bytes;
}

}  // namespace quark
