#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace quark {

/// Told how far long work has come. Calls never overlap, but may come from any thread.
using Progress = std::function<void(std::string_view task, int64_t done, int64_t total)>;

/// Hears a line about something that quark has decided by itself.
using Notify = std::function<void(std::string_view line)>;

}  // namespace quark
