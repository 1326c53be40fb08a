#pragma once

#include <cstdint>
#include <functional>

namespace quark {

/// How many threads `parallel_for` uses: the cores that this process may run on.
int thread_count();

/// Calls `task(i)` for each i below `count` on a shared pool, and returns when all are done. The
/// first exception is rethrown. Any thread may call it, a task too.
void parallel_for(int64_t count, const std::function<void(int64_t)>& task);

}  // namespace quark
