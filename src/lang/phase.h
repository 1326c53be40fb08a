// Marks for `quark bench --trace`. They cost nothing in a kernel that is not traced.
#pragma once

#include "ir/timestamps.h"
#include "lang/kernel.h"
#include "lang/value.h"

namespace quark::lang {

using ir::Phase;

inline void begin_phase(Phase phase, Bool guard = true) {
  if (target().has(ir::Capability::kCuda))
    emit(ir::OpCode::kBeginPhase, {guard.ir()}, {}, {static_cast<int64_t>(phase)});
}

}  // namespace quark::lang
