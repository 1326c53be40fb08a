#pragma once

#include <string_view>

#include "io/config.h"

namespace quark::diagnostics {

/// The config of a published model: "360p" or "720p".
io::Config preset_config(std::string_view name);

}  // namespace quark::diagnostics
