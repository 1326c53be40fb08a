#pragma once

#include <cstddef>
#include <span>

#include "runtime/stream.h"

namespace quark::tuning {

/// So many make the gap between two graphs negligible.
inline constexpr size_t kLaunchesInAGraph = 48;

/// The median, for commands that run back to back in a graph, over and over.
double seconds_per_command(Stream& stream, std::span<const Command> commands);

}  // namespace quark::tuning
