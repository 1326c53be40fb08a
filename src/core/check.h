// Throwing with a formatted message. Arguments are formatted only on failure.
#pragma once

#include <utility>

#include "core/format.h"
#include "quark/core/error.h"

namespace quark {

template <class E = InputError, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw E(fmt::format(message, std::forward<Args>(args)...));
}

/// For what a caller can get wrong. Say what was required and what was received.
template <class E = InputError, class... Args>
void require(bool holds, fmt::format_string<Args...> message, Args&&... args) {
  if (!holds) fail<E>(message, std::forward<Args>(args)...);
}

/// For what only a bug in quark can break.
template <class... Args>
void ensure(bool holds, fmt::format_string<Args...> message, Args&&... args) {
  require<InternalError>(holds, message, std::forward<Args>(args)...);
}

}  // namespace quark
