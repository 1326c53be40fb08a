#pragma once

#include <memory>
#include <optional>

#include "runtime/device.h"

namespace quark::cuda {

/// The GPUs that quark can use, and the reasons against the others. Never throws.
DeviceList list_devices();

/// Throws an `InputError` if there is no such GPU, or it cannot run `target`'s kernels.
std::shared_ptr<Device> open_device(int ordinal, const std::optional<ir::Target>& target);

}  // namespace quark::cuda
