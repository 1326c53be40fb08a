// Launching a kernel that a user has written, in C++ or through a front end.
//
// Its body may hand the whole kernel to a *skeleton*: a GEMM, attention, or a loop over rows. A
// skeleton's plan depends on the launch's sizes, and the kernel on the plan. So such a body runs
// twice: first as far as the plan, and then, unless that plan's kernel is built already, to the
// end.
#pragma once

#include <functional>
#include <string_view>
#include <utility>
#include <vector>

#include "ops/launch.h"

namespace quark::ops {

/// `identity` tells apart the bodies of one name. On a device that runs no kernels, the simulator
/// does.
void launch_user_kernel(Queue& queue, Signature signature, const Variant& identity,
                        const std::function<void(const Arguments&)>& body);

/// The commands that it would submit for another target. They cannot run.
std::vector<Command> build_user_kernel(const ir::Target& target, const Signature& signature,
                                       const Variant& identity,
                                       const std::function<void(const Arguments&)>& body);

/// The first run of a body ends by throwing it.
struct Planned {};

struct SkeletonPlan {
  Variant plan;
  Summary summary;
  bool has_work = true;
  /// Scratch memory, whose first two extents are dynamic.
  std::vector<std::pair<std::string_view, Tensor>> scratch;
  std::function<void(Queue&)> afterwards;  // Optional.
};

/// A launch, as a skeleton sees it while it plans.
struct UserLaunch {
  /// Throws a `KernelError` if the argument is only a part of a tensor.
  Tensor tensor_of(const lang::Argument& argument) const;

  Queue& queue;
  const Signature& signature;
  lang::Location where;
};

/// `build` gets the plan and the kernel's arguments. What `choose` throws names the user's line.
void run_skeleton(lang::Location where,
                  const std::function<SkeletonPlan(const UserLaunch&)>& choose,
                  const std::function<void(const std::any& plan, const Arguments&)>& build);

/// Runs `body`, and drops what it emits.
void rehearse(const std::function<void()>& body);

}  // namespace quark::ops
