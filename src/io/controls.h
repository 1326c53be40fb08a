// Control scripts: JSON that lists what the player does at each step. docs/cli.md has the format.
#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "quark/core/control.h"

namespace quark::io {

inline constexpr int kMaxScriptSteps = 1'000'000;

/// One control for each step, with repeats spelled out. An `InputError` names `origin`, the line,
/// the action and the cause.
std::vector<Control> parse_controls(std::string_view script, std::string_view origin);

std::vector<Control> read_controls(const std::filesystem::path& path);

}  // namespace quark::io
