// Starting a kernel, and what its threads know of themselves.
#pragma once

#include <functional>
#include <string>

#include "ir/builder.h"
#include "lang/value.h"

namespace quark::lang {

/// Runs `body`, whose use of the language becomes the kernel, and optimises the result.
ir::Kernel build_kernel(std::string name, const ir::Target& target,
                        const std::function<void()>& body);

/// The builder of the kernel that this thread is building.
ir::Builder& builder();

const ir::Target& target();
const ir::Geometry& geometry();
void set_geometry(const ir::Geometry& geometry);

I32 thread_index();
I32 block_index(int axis = 0);
I32 lane_index();
I32 warp_index();
/// 0 where blocks form no clusters.
I32 cluster_rank();

/// Gives the kernel a thread for each of `count` items, and runs `body` on each once the kernel
/// before has finished.
void for_each_item(int64_t count, const std::function<void(I32 item)>& body);

}  // namespace quark::lang
