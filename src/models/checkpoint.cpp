#include "models/checkpoint.h"

#include <cstdint>
#include <cstring>
#include <utility>

#include "core/check.h"
#include "models/host_math.h"

namespace quark {
namespace {

constexpr uintptr_t kOperandAlignment = 16;

}  // namespace

io::TensorSpec Checkpoint::spec(const std::string& name) const {
  std::optional<io::TensorSpec> found = find(name);
  if (!found) fail("{} has no tensor '{}': check that it is the right file", origin(), name);
  return std::move(*found);
}

void Checkpoint::expect(const std::string& name, const Shape& shape) const {
  const io::TensorSpec found = spec(name);
  require(is_float(found.dtype), "{}: tensor '{}' must be bf16, f16 or f32, but is {}", origin(),
          name, name_of(found.dtype));
  require(found.shape == shape,
          "{}: tensor '{}' has the shape {}, but {} is needed: check that it belongs with this "
          "config.yaml",
          origin(), name, to_string(found.shape), to_string(shape));
}

Tensor FileCheckpoint::read(const std::string& name) const {
  const io::TensorSpec found = spec(name);
  const std::shared_ptr<const std::byte> bytes = file_.read(name);
  digest_of(name, bytes);
  if (reinterpret_cast<uintptr_t>(bytes.get()) % kOperandAlignment == 0) {
    return Tensor::wrap(host_device(), found.dtype, found.shape,
                        const_cast<std::byte*>(bytes.get()), bytes);
  }
  Tensor copy = Tensor::empty(host_device(), found.dtype, found.shape);
  std::memcpy(copy.address(), bytes.get(), copy.span_bytes());
  return copy;
}

std::string FileCheckpoint::identity() const {
  std::string text;

  for (const auto& [name, entry] : file_.entries()) {
    text += fmt::format("{} {} {}\n", name, entry.type, io::to_hex(digest_of(name)));
  }
  return text;
}

io::Digest FileCheckpoint::digest_of(const std::string& name,
                                     std::shared_ptr<const std::byte> bytes) const {
  std::unique_lock lock(mutex_);
  if (const auto known = digests_.find(name); known != digests_.end()) return known->second;
  lock.unlock();
  if (!bytes) bytes = file_.read(name);
  const io::SafetensorsFile::Entry& entry = file_.entries().at(name);
  const io::Digest digest = io::digest_of({bytes.get(), entry.end - entry.begin});
  lock.lock();
  return digests_[name] = digest;
}

}  // namespace quark
