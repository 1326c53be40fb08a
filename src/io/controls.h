// Control scripts: JSON that lists what the player does at each step. docs/cli.md has the format.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string_view>

#include "quark/core/control.h"

namespace quark::io {

inline constexpr int kMaxScriptSteps = 1'000'000;
/// Of a step, in a script or not. It is far beyond any real mouse, and low enough that the
/// embedding's squares stay finite.
inline constexpr float kMaxMouse = 1e6F;

/// Repeats take no memory.
class Script {
 public:
  void append(Control control, int64_t repeat);

  int64_t steps() const;
  /// After the end there is no input.
  const Control& at(int64_t step) const;

 private:
  std::map<int64_t, Control> controls_by_end_;
};

/// An `InputError` names `origin`, the line, the action and the cause.
Script parse_controls(std::string_view script, std::string_view origin);

Script read_controls(const std::filesystem::path& path);

}  // namespace quark::io
