// What the CUDA and Metal devices do alike.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "quark/core/progress.h"
#include "runtime/stream.h"

namespace quark::gpu {

using KernelPointer = std::shared_ptr<const ir::Kernel>;

/// Call it once a GPU's driver has started. The driver then works in no forked child.
void mark_started();
bool is_inherited();
/// Throws a `ForkError` if it is.
void require_own();

/// The launch that a command for a GPU must be, with a tensor for each parameter.
const Launch& launch_of(const Command& command);

/// Calls `compile` on each distinct kernel, from several threads.
void compile_all(const std::vector<Command>& commands, const Progress& progress,
                 const std::function<void(const KernelPointer&)>& compile);

void check_transfer(const Tensor& tensor, size_t bytes);

/// On all cores. One cannot keep up with the bus.
void copy_on_host(std::byte* to, const std::byte* from, size_t bytes);

}  // namespace quark::gpu
