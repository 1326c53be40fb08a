#include "runtime/device.h"

#include <charconv>

#include "core/check.h"
#include "core/parallel.h"
#include "platform/library.h"
#include "platform/process.h"
#include "runtime/cuda/cuda_device.h"
#include "runtime/gpu.h"
#include "runtime/host/host_device.h"
#include "runtime/metal/metal_device.h"

namespace quark {
namespace {

constexpr std::string_view kDefaultSimTarget = "sm_90a";

/// The N of "cuda:N", and 0 for "cuda".
std::optional<int> cuda_ordinal(std::string_view id) {
  constexpr std::string_view kPrefix = "cuda:";
  if (id == "cuda") return 0;
  if (!id.starts_with(kPrefix)) return std::nullopt;
  const char* last = id.data() + id.size();
  int ordinal = -1;
  const char* end = std::from_chars(id.data() + kPrefix.size(), last, ordinal).ptr;
  return end == last && ordinal >= 0 ? std::optional(ordinal) : std::nullopt;
}

}  // namespace

std::shared_ptr<Device> open_device(std::string_view id, std::string_view target) {
  limit_threads(platform::usable_core_count());
  std::optional<ir::Target> chosen;
  if (!target.empty()) chosen = ir::Target::parse(target);

  if (id == "auto") {
    const DeviceList gpus = list_gpus();
    if (!gpus.devices.empty()) return open_device(gpus.devices.front().id, target);
    require(!chosen, "target '{}' needs a GPU or the device 'sim', and there is no usable GPU",
            target);
    return host::open_cpu_device();
  }
  if (id == "cpu") {
    require(!chosen, "target '{}' needs a GPU or the device 'sim', but the device is 'cpu'",
            target);
    return host::open_cpu_device();
  }
  if (id == "sim") {
    return host::open_sim_device(chosen.value_or(ir::Target::parse(kDefaultSimTarget)));
  }
  if (id == "metal") {
    require(!chosen || chosen->is_metal(), "the device 'metal' cannot run kernels for {}", target);
    gpu::require_own();
    return metal::open_device();
  }
  if (const std::optional<int> ordinal = cuda_ordinal(id)) {
    return cuda::open_device(*ordinal, chosen);
  }
  fail("unknown device '{}': choose one of auto, cpu, cuda, cuda:N, metal, sim", id);
}

DeviceList list_gpus() {
  gpu::require_own();
  return platform::metal_libraries() ? metal::list_devices() : cuda::list_devices();
}

DeviceList list_devices() {
  DeviceList list = list_gpus();
  list.devices.push_back(open_device("cpu")->info());
  list.devices.push_back(open_device("sim")->info());
  return list;
}

}  // namespace quark
