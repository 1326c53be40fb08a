// The statements for each family of ops. Each function returns whether the op was its own.
#pragma once

#include "codegen/msl/writer.h"

namespace quark::msl {

bool lower_arithmetic(Writer& out, const ir::Op& op);
bool lower_conversion(Writer& out, const ir::Op& op);
/// It reads the kernel's parameter `shared`.
bool lower_memory(Writer& out, const ir::Op& op);
/// It reads the kernel's parameters `block`, `simdgroup` and `lane`.
bool lower_threads(Writer& out, const ir::Op& op);

}  // namespace quark::msl
