#pragma once

#include <string>

#include "ir/kernel.h"

namespace quark::msl {

/// The name of the kernel's function. The prefix keeps it apart from Metal's own.
std::string function_name(const ir::Kernel& kernel);

/// That function, in Metal Shading Language 3.1, to be compiled without fast math. The kernel has
/// been optimised. Buffer 0 is the GPU addresses of its tensors, if it has any, and its shared
/// memory is threadgroup memory 0.
///
/// The tensors are not buffers of their own, because those must not overlap.
std::string emit(const ir::Kernel& kernel);

}  // namespace quark::msl
