#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>

#include "runtime/metal/objc.h"

namespace quark::metal {

/// A GPU's memory, which the host shares. A tensor's address is the host's, and kernels get the
/// GPU's. Any thread may use it.
class Buffers {
 public:
  struct Place {
    Object buffer;
    uint64_t gpu_address = 0;
  };

  explicit Buffers(Object gpu) : gpu_(std::move(gpu)) {}

  std::byte* allocate(size_t bytes);
  /// The buffer lasts as long as any `Place` in it.
  void free(std::byte* start);
  size_t allocated_bytes() const;

  /// Nothing unless all the bytes lie in one allocation.
  std::optional<Place> find(const std::byte* address, size_t bytes) const;

 private:
  struct Allocation {
    Place start;
    size_t bytes = 0;
  };

  Object gpu_;
  mutable std::mutex mutex_;
  std::map<const std::byte*, Allocation> allocations_;
  size_t allocated_bytes_ = 0;
};

}  // namespace quark::metal
