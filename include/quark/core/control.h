#pragma once

#include <set>

namespace quark {

/// What the player does during one step. The default is no input.
struct Control {
  /// Windows virtual-key codes: W is 87, space 32, the left mouse button 1.
  std::set<int> buttons;
  /// The mouse's motion during the step: pixels times `ModelInfo::mouse_scale`. A brisk turn is
  /// 150 for Waypoint, and 0.4 for the demo. Positive is right and down.
  float mouse_dx = 0;
  float mouse_dy = 0;
  /// -1, 0 or 1.
  int scroll_wheel = 0;

  bool operator==(const Control&) const = default;
};

}  // namespace quark
