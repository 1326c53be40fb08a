#pragma once

#include "emulator_abi.h"

namespace emulator {

inline constexpr unsigned kSimdWidth = 32;

extern const Collectives kCollectives;

/// Runs each thread as a fiber, from one collective to the next. `bindings` has what they share.
void run_threadgroup(Entry* entry, const Bindings& bindings, unsigned threads);

}  // namespace emulator
