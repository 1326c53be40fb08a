#include "runtime/metal/buffers.h"

#include "core/check.h"
#include "quark/core/shape.h"
#include "runtime/metal/api.h"

namespace quark::metal {

constexpr size_t kAlignment = 256;
constexpr size_t kMebibyte = size_t{1} << 20;

std::byte* Buffers::allocate(size_t bytes) {
  const AutoreleasePool pool;
  const size_t longest = api().max_buffer_length(gpu_.get()) - kAlignment;
  require<OutOfMemoryError>(bytes <= longest,
                            "quark needs {} MiB in one piece, and this GPU allows {}",
                            ceil_div(bytes, kMebibyte), longest / kMebibyte);
  // Metal promises no alignment for a buffer's contents.
  Object buffer =
      Object::adopt(api().new_buffer(gpu_.get(), bytes + kAlignment, kSharedAndTracked));
  require<OutOfMemoryError>(static_cast<bool>(buffer),
                            "the GPU is out of memory: quark holds {} MiB and needs {} more",
                            allocated_bytes() / kMebibyte, ceil_div(bytes, kMebibyte));
  const uint64_t first = api().gpu_address(buffer.get());
  const uint64_t aligned = round_up(first, kAlignment);
  std::byte* const start =
      static_cast<std::byte*>(api().contents(buffer.get())) + (aligned - first);

  const std::scoped_lock lock(mutex_);
  allocations_[start] = {{std::move(buffer), aligned}, bytes};
  allocated_bytes_ += bytes;
  return start;
}

void Buffers::free(std::byte* start) {
  const std::scoped_lock lock(mutex_);
  allocated_bytes_ -= allocations_.extract(start).mapped().bytes;
}

size_t Buffers::allocated_bytes() const {
  const std::scoped_lock lock(mutex_);
  return allocated_bytes_;
}

std::optional<Buffers::Place> Buffers::find(const std::byte* address, size_t bytes) const {
  const std::scoped_lock lock(mutex_);
  const auto after = allocations_.upper_bound(address);
  if (after == allocations_.begin()) return std::nullopt;
  const auto& [start, allocation] = *std::prev(after);
  const size_t offset = address - start;
  if (offset + bytes > allocation.bytes) return std::nullopt;
  return Place{allocation.start.buffer, allocation.start.gpu_address + offset};
}

}  // namespace quark::metal
