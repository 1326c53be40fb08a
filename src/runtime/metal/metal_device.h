#pragma once

#include "runtime/device.h"

namespace quark::metal {

/// The Mac's GPU, or why it cannot be used.
DeviceList list_devices();

std::shared_ptr<Device> open_device();

}  // namespace quark::metal
