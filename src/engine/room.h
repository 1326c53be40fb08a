// Whether a model and one world fit what is free of a card's memory.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "io/config.h"
#include "runtime/device.h"

namespace quark::engine {

/// True if the device does not say what is free.
bool has_room(const Device& device, const io::Config& config, std::string_view quant);

/// The most precise 8-bit mode that `quant` may come to, and that has room.
std::optional<std::string> narrow_mode_that_fits(const Device& device, const io::Config& config,
                                                 std::string_view quant);

/// Without room, throws an `OutOfMemoryError`, which names the mode that would fit.
void require_room(const Device& device, const io::Config& config, std::string_view quant);

}  // namespace quark::engine
