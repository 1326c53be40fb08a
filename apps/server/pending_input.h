#pragma once

#include <algorithm>
#include <cstdint>
#include <set>
#include <utility>

#include "protocol.h"

namespace quark::server {

/// Turns a player's messages, which come at any rate, into one control for each step.
class PendingInput {
 public:
  /// `input` has the buttons that are held now, and the motion since the input before.
  void add(const Input& input) {
    const Control& now = input.control;
    for (const int button : now.buttons) {
      if (!held_.contains(button)) next_.buttons.insert(button);  // Even a tap gets its step.
    }
    held_ = now.buttons;
    next_.mouse_dx += now.mouse_dx;
    next_.mouse_dy += now.mouse_dy;
    if (now.scroll_wheel != 0) next_.scroll_wheel = now.scroll_wheel;
    id_ = input.id;
  }

  /// The next step's control, and the id of the latest input in it.
  Input take(float max_mouse) {
    Control control = std::exchange(next_, {});
    control.buttons.insert(held_.begin(), held_.end());
    control.mouse_dx = std::clamp(control.mouse_dx, -max_mouse, max_mouse);
    control.mouse_dy = std::clamp(control.mouse_dy, -max_mouse, max_mouse);
    return {id_, control};
  }

  /// Leaves only the buttons that are held.
  void forget() { next_ = {}; }

 private:
  std::set<int> held_;
  Control next_;
  uint32_t id_ = 0;
};

}  // namespace quark::server
