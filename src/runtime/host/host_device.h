#pragma once

#include <atomic>
#include <memory>

#include "runtime/device.h"

namespace quark::host {

/// What the `cpu` and `sim` devices share: the host's memory, and streams that finish each command
/// before they return.
class HostDevice : public Device {
 public:
  using Device::Device;

  std::shared_ptr<std::byte> allocate(size_t bytes) override;
  size_t allocated_bytes() const override { return allocated_bytes_; }
  std::unique_ptr<Stream> create_stream() override;
  std::unique_ptr<Graph> instantiate(const Recording& recording, const Progress& progress) override;

  /// What running `command` on this device comes to.
  virtual HostTask prepare(Command command) = 0;
  /// Likewise, for a graph's.
  virtual HostTask prepare_all(const std::vector<Command>& commands);

 private:
  std::atomic<size_t> allocated_bytes_ = 0;
};

/// Runs ops' host forms.
std::shared_ptr<Device> open_cpu_device();

/// Runs `target`'s kernels in the simulator. New memory is all ones: NaN in every float type.
std::shared_ptr<Device> open_sim_device(const ir::Target& target);

}  // namespace quark::host
