#pragma once

#include <optional>
#include <string_view>

namespace quark::io {

inline constexpr int kMaxKeyCode = 255;

/// The Windows virtual-key code of a name such as "w", "7", "Space", "F5" or "MOUSE_LEFT". Letter
/// case, spaces, hyphens and underscores do not matter.
std::optional<int> key_code(std::string_view name);

}  // namespace quark::io
