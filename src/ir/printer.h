#pragma once

#include <string>

#include "ir/kernel.h"

namespace quark::ir {

/// The kernel as text for people, one op to a line. Values are numbered in order of definition.
std::string print(const Kernel& kernel);

}  // namespace quark::ir
