// Starting a kernel, and what it is being built for.
#pragma once

#include <functional>
#include <string>

#include "core/check.h"
#include "ir/builder.h"
#include "lang/value.h"
#include "quark/lang/threads.h"

namespace quark::lang {

/// Runs `body`, whose use of the language becomes the kernel, and optimises the result.
ir::Kernel build_kernel(std::string name, const ir::Target& target,
                        const std::function<void()>& body);

/// The builder of the kernel that this thread is building.
ir::Builder& builder();

/// Throws a `KernelError` that names the kernel and the line.
template <class... Args>
void expect(bool holds, Location where, fmt::format_string<Args...> message, Args&&... args) {
  if (!holds)
    fail<KernelError>("{}: {}", builder().describe(where),
                      fmt::format(message, std::forward<Args>(args)...));
}

const ir::Target& target();
const ir::Geometry& geometry();
void set_geometry(const ir::Geometry& geometry);
/// With so many blocks along axis 0, in place of the geometry's.
void set_geometry(const Extent& blocks_across, ir::Geometry geometry);
void for_each_item(const Extent& count, const std::function<void(I32 item)>& body);

/// 0 where blocks form no clusters.
I32 cluster_rank();

}  // namespace quark::lang
