#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/target.h"
#include "quark/core/progress.h"
#include "runtime/stream.h"

namespace quark {

struct DeviceInfo {
  std::string id;    // What `open_device` takes: "cpu", "cuda:0", "metal" or "sim".
  std::string name;  // For people: "NVIDIA H100 80GB HBM3".
  /// What its kernels are built for. The `cpu` device has none: it runs ops' host forms.
  std::optional<ir::Target> target;
  size_t memory_bytes = 0;  // 0 where it is the host's.
  std::string driver;       // Its version, for a GPU.

  bool is_gpu() const { return memory_bytes > 0; }
};

/// Memory, and a way to run commands. Any thread may use a device.
class Device : public std::enable_shared_from_this<Device> {
 public:
  explicit Device(DeviceInfo info) : info_(std::move(info)) {}
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  const DeviceInfo& info() const { return info_; }

  /// The type to keep activations in: `half` where kernels run, and f32 on the host.
  DType activation_type(DType half) const { return info_.target ? half : DType::kF32; }

  /// Aligned to 256 bytes, and freed with the last copy of the pointer, once queued work is done.
  virtual std::shared_ptr<std::byte> allocate(size_t bytes) = 0;
  /// What live allocations take from the device.
  virtual size_t allocated_bytes() const = 0;
  /// What all programs together leave of its memory, if the device knows.
  virtual std::optional<size_t> free_bytes() const { return std::nullopt; }

  /// Waits for all work on the device, other libraries' too.
  virtual void synchronize() {}

  virtual std::unique_ptr<Stream> create_stream() = 0;
  /// Submits to another library's stream, which may be capturing a graph.
  virtual std::unique_ptr<Queue> adopt_stream(uintptr_t /*native_handle*/) {
    return create_stream();
  }
  /// Compiles what the recording needs and this device has not compiled yet.
  virtual std::unique_ptr<Graph> instantiate(const Recording& recording,
                                             const Progress& progress) = 0;

 private:
  DeviceInfo info_;
};

/// `id` is "cpu", "cuda", "cuda:N", "metal", "sim", or "auto": the first usable GPU, or else the
/// CPU. A `target` such as "sm_80" makes a GPU or the simulator use that target's kernels.
std::shared_ptr<Device> open_device(std::string_view id, std::string_view target = {});

/// Passes commands on, and changes how ops prepare them.
class QueueAdapter final : public Queue {
 public:
  struct Options {
    std::function<Tensor(DType, Shape)> scratch;  // Optional: a source quicker than the device.
    bool has_dynamic_shapes = false;
  };

  QueueAdapter(Queue& queue, Options options)
      : Queue(queue.device().shared_from_this()), queue_(queue), options_(std::move(options)) {}

  void submit(Command command) override { queue_.submit(std::move(command)); }
  bool has_dynamic_shapes() const override { return options_.has_dynamic_shapes; }
  Tensor scratch(DType dtype, Shape shape) override {
    return options_.scratch ? options_.scratch(dtype, std::move(shape))
                            : queue_.scratch(dtype, std::move(shape));
  }

 private:
  Queue& queue_;
  Options options_;
};

struct DeviceList {
  std::vector<DeviceInfo> devices;
  std::vector<std::string> problems;  // Why there is no GPU, or why one cannot be used.
};
DeviceList list_gpus();
/// The GPUs, and then the others.
DeviceList list_devices();

/// A device with a target but no memory, on which nothing runs. Recording ops against it shows
/// which kernels they would launch.
std::shared_ptr<Device> open_offline_device(const ir::Target& target);

}  // namespace quark
