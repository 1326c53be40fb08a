#pragma once

#include "ir/kernel.h"

namespace quark::ir {

/// Checks definitions, types, attributes and capabilities. Throws a `KernelError` that names the
/// kernel, the op and the C++ line that built it.
void verify(const Kernel& kernel);

}  // namespace quark::ir
