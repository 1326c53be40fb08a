// For programs that a person runs. A library must leave these to its host.
#pragma once

#include <optional>

namespace quark::platform {

/// The width in columns of the terminal that standard error goes to, if it goes to one.
std::optional<int> terminal_width();

/// Makes Ctrl-C and other requests to stop remove every unpublished `StagedPath` before the process
/// dies. Call it before any thread is started.
void clean_up_on_interrupt();

}  // namespace quark::platform
