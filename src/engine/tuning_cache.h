// What `quark tune` has found, in a JSON file for each card, target and driver.
#pragma once

#include <filesystem>

#include "ops/search_space.h"
#include "runtime/device.h"

namespace quark::engine {

/// Throws an `InputError` if this user has no cache folder.
std::filesystem::path choices_path(const DeviceInfo& device);

/// Choices only ever change speed, so a file that is missing or damaged counts as empty.
ops::Choices read_choices(const DeviceInfo& device);

/// Adds to what the file has. An empty choice removes its problem, which then follows the default.
void write_choices(const DeviceInfo& device, const ops::Choices& choices);

}  // namespace quark::engine
