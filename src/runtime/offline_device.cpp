#include <algorithm>
#include <atomic>
#include <cstdint>

#include "core/check.h"
#include "runtime/device.h"

namespace quark {
namespace {

constexpr size_t kAlignment = 256;
constexpr uintptr_t kFirstAddress = uintptr_t{1} << 40;

/// Accepts everything and does nothing, so that a model can be loaded as on any other device.
class OfflineStream final : public Stream {
 public:
  using Stream::Stream;

  void submit(Command /*command*/) override {}
  void launch(const Graph& /*graph*/) override {}
  void upload(const Tensor& /*to*/, std::span<const std::byte> /*from*/) override {}
  void fill(const Tensor& /*to*/, std::byte /*value*/) override {}
  void copy(const Tensor& /*to*/, const Tensor& /*from*/) override {}
  void synchronize() override {}

  void download(std::span<std::byte> /*to*/, const Tensor& from) override {
    fail("cannot download {}: an offline device holds no data", to_string(from));
  }
};

class OfflineDevice final : public Device {
 public:
  explicit OfflineDevice(const ir::Target& target)
      : Device({.id = "offline", .name = "Offline " + target.name(), .target = target}) {}

  /// Addresses are distinct and aligned, since ops check overlap and alignment.
  std::shared_ptr<std::byte> allocate(size_t bytes) override {
    const uintptr_t address = next_.fetch_add(round_up(std::max<size_t>(bytes, 1), kAlignment));
    allocated_bytes_ += bytes;
    return {reinterpret_cast<std::byte*>(address),  // NOLINT(performance-no-int-to-ptr)
            [this, alive = shared_from_this(), bytes](std::byte*) { allocated_bytes_ -= bytes; }};
  }

  size_t allocated_bytes() const override { return allocated_bytes_; }

  std::unique_ptr<Stream> create_stream() override {
    return std::make_unique<OfflineStream>(shared_from_this());
  }

  std::unique_ptr<Graph> instantiate(const Recording& /*recording*/,
                                     const Progress& /*progress*/) override {
    return std::make_unique<Graph>();
  }

 private:
  std::atomic<uintptr_t> next_ = kFirstAddress;
  std::atomic<size_t> allocated_bytes_ = 0;
};

}  // namespace

std::shared_ptr<Device> open_offline_device(const ir::Target& target) {
  return std::make_shared<OfflineDevice>(target);
}

}  // namespace quark
