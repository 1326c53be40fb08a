#pragma once

#include "runtime/device.h"

namespace quark::ops {

/// As `open_device`, but the kernels that only an RTX 50 can run are first compared with the host
/// forms, once for each card and driver. If they differ, the card gets the plain target's kernels,
/// or if `target` asks for them, they are compared again, and a difference is a `DeviceError`.
std::shared_ptr<Device> open_checked_device(std::string_view id, std::string_view target,
                                            const Notify& notify = {});

}  // namespace quark::ops
