#pragma once

#include "quark/lang/control.h"

namespace quark::lang {

/// Runs `loading` as far as it gets without the results of its loads, then `meanwhile`, and then
/// the rest of `loading`. That may only compute and load inputs, and `meanwhile` may not use it.
void hide_latency(const Body& loading, const Body& meanwhile);

}  // namespace quark::lang
