#pragma once

#include <string>

#include "ir/kernel.h"

namespace quark::ptx {

/// A module with one entry, named as the kernel, in the lowest PTX version that its target allows.
/// The kernel has been optimised. It takes its shared memory as dynamic.
std::string emit(const ir::Kernel& kernel);

}  // namespace quark::ptx
