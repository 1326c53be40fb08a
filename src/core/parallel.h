#pragma once

#include <cstdint>
#include <functional>

namespace quark {

/// How many threads `parallel_for` uses: the machine's, unless limited.
int thread_count();

/// Lowers `thread_count` for good. Opening a device lowers it to the cores that this process may
/// run on, which only the operating system knows.
void limit_threads(int most);

/// Calls `task(i)` for each i below `count` on a shared pool, and returns when all are done. The
/// first exception is rethrown. Any thread may call it, a task too.
void parallel_for(int64_t count, const std::function<void(int64_t)>& task);

}  // namespace quark
