// How many threads a kernel has, what they know of themselves, and how they work together.
#pragma once

#include <array>
#include <cstdint>
#include <functional>

#include "quark/lang/number.h"

namespace quark::lang {

/// Gives the kernel so many blocks along three axes, each of `threads`: a multiple of 32, up to
/// 1024. Without it, a kernel is one warp.
void set_grid(const std::array<int, 3>& blocks, int threads);

/// In place of `set_grid`: gives the kernel a thread for each of `count` items, and runs `body` on
/// each.
void for_each_item(int64_t count, const std::function<void(I32 item)>& body);

/// Within the block.
I32 thread_index();
I32 block_index(int axis = 0);
/// Within the warp of 32 threads.
I32 lane_index();
I32 warp_index();

/// Waits for all of the block's threads, and shows them each other's stores.
void sync_block(Location where = Location::current());

/// The sum over each group of `lanes` neighbouring lanes, a power of two. The whole warp must ask.
F32 sum_over_lanes(F32 x, int lanes, Location where = Location::current());
F32 max_over_lanes(F32 x, int lanes, Location where = Location::current());

}  // namespace quark::lang
