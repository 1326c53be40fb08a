// The few passes that pay before `ptxas`, which does the rest. None of them reorders ops.
#pragma once

#include "ir/kernel.h"

namespace quark::ir {

/// Follows the range of each i32 from the launch's geometry, evaluates what that decides, drops
/// identities such as `x * 1`, and inlines an `if` whose condition is known. Generic kernel code
/// relies on it to shed guards that its shapes make true.
void fold_constants(Kernel& kernel);

/// Merges equal ops without effects. Tiles rely on it: a broadcast is the same op many times.
void merge_common_subexpressions(Kernel& kernel);

/// Removes ops whose results nothing needs, and likewise parameters that are numbers.
void remove_dead_code(Kernel& kernel);

/// Gives each shared buffer its offset, and the kernel its `shared_bytes`.
void place_shared_memory(Kernel& kernel);

/// Verifies the kernel, runs the passes above and verifies the result.
void optimize(Kernel& kernel);

}  // namespace quark::ir
