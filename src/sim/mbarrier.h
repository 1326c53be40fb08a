// What other ops and the scheduler need of mbarriers.
#pragma once

#include <cstdint>
#include <string>

#include "sim/machine.h"

namespace quark::sim {

/// Counts the bytes of a lane's asynchronous write on a barrier of `block`. Returns the end of the
/// phase that they belong to, which is when the copy is known to have landed.
Event count_copied_bytes(Warp& warp, int lane, Block& block, Pointer barrier, int bytes);

/// What a warp that is stalled in an mbarrier wait lacks.
std::string explain_mbarrier_wait(const Warp& warp);

}  // namespace quark::sim
