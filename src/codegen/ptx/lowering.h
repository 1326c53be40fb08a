// The instructions for each family of ops. Each function returns whether the op was its own.
#pragma once

#include "codegen/ptx/writer.h"

namespace quark::ptx {

/// The name of the block's dynamic shared memory.
inline constexpr std::string_view kSharedSymbol = "shared_memory";

/// `pointer`'s place in the shared memory of the block with that rank, as "[%r1+16]".
std::string remote_address(Writer& out, ir::Value pointer, ir::Value rank);

bool lower_arithmetic(Writer& out, const ir::Op& op);
bool lower_conversion(Writer& out, const ir::Op& op);
bool lower_memory(Writer& out, const ir::Op& op);
bool lower_synchronization(Writer& out, const ir::Op& op);
bool lower_matrix(Writer& out, const ir::Op& op);
bool lower_debug(Writer& out, const ir::Op& op);

/// What a module must declare for the kernel's prints, if it has any.
std::string print_declarations(const ir::Kernel& kernel);

}  // namespace quark::ptx
