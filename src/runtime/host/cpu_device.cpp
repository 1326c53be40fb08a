#include <utility>
#include <variant>

#include "core/check.h"
#include "core/parallel.h"
#include "runtime/host/host_device.h"

namespace quark::host {
namespace {

class CpuDevice final : public HostDevice {
 public:
  CpuDevice()
      : HostDevice({.id = "cpu",
                    .name = fmt::format("CPU, {} thread{}", thread_count(),
                                        thread_count() == 1 ? "" : "s")}) {}

  HostTask prepare(Command command) override {
    require(std::holds_alternative<HostTask>(command), "the cpu device cannot launch kernels");
    return std::get<HostTask>(std::move(command));
  }
};

}  // namespace

std::shared_ptr<Device> open_cpu_device() { return std::make_shared<CpuDevice>(); }

}  // namespace quark::host
