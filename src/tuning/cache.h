// What `quark tune` has found, in a JSON file for each card, target and driver.
#pragma once

#include <filesystem>

#include "runtime/device.h"
#include "tuning/search_space.h"

namespace quark::tuning {

/// Throws an `InputError` if this user has no cache folder.
std::filesystem::path choices_path(const DeviceInfo& device);

/// Choices only ever change speed, so a file that is missing or damaged counts as empty.
Choices read_choices(const DeviceInfo& device);

/// Adds to what the file has. An empty choice removes its problem, which then follows the default.
void write_choices(const DeviceInfo& device, const Choices& choices);

}  // namespace quark::tuning
