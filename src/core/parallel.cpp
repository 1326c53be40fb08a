#include "core/parallel.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <limits>
#include <mutex>
#include <thread>
#include <vector>

#include "core/fork.h"

namespace quark {
namespace {

/// A step is hundreds of loops of under a millisecond, and waking a sleeper takes tens of
/// microseconds. So a thread with nothing to do watches for this long before it sleeps.
constexpr std::chrono::microseconds kWatchTime{100};

template <class Condition>
void watch_for(const Condition& condition) {
  const auto deadline = std::chrono::steady_clock::now() + kWatchTime;
  while (!condition() && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
}

/// One call of `parallel_for`. It lives on its caller's stack.
struct Loop {
  const std::function<void(int64_t)>& task;
  int64_t count;
  std::atomic<int64_t> next = 0;
  std::atomic<int> helpers = 0;
  std::atomic<bool> failed = false;
  std::exception_ptr error;

  void drain() {
    try {
      for (int64_t i = next++; i < count; i = next++) task(i);
    } catch (...) {
      next = count;
      if (!failed.exchange(true)) error = std::current_exception();
    }
  }
};

/// A caller drains its own loop and then waits only for tasks that are already running, so neither
/// nesting nor several callers can deadlock.
class Pool {
 public:
  void run(Loop& loop) {
    if (!is_started_.exchange(true)) {
      for (int index = 1; index < thread_count(); ++index)
        std::thread(&Pool::serve, this, index).detach();
    }
    open(loop);
    loop.drain();
    close(loop);
    const auto finished = [&] { return loop.helpers == 0; };
    watch_for(finished);
    std::unique_lock lock(mutex_);
    helper_left_.wait(lock, finished);
  }

 private:
  void open(Loop& loop) {
    {
      const std::lock_guard lock(mutex_);
      open_loops_.push_back(&loop);
      has_work_ = true;
    }
    loop_opened_.notify_all();
  }

  void close(Loop& loop) {
    const std::lock_guard lock(mutex_);
    std::erase(open_loops_, &loop);
    has_work_ = !open_loops_.empty();
  }

  Loop& join() {
    const auto has_work = [&] { return has_work_.load(); };
    watch_for(has_work);
    std::unique_lock lock(mutex_);
    loop_opened_.wait(lock, has_work);
    ++open_loops_.back()->helpers;
    return *open_loops_.back();
  }

  void leave(Loop& loop) {
    const std::lock_guard lock(mutex_);
    if (--loop.helpers == 0) helper_left_.notify_all();
  }

  void serve(int index) {
    while (index < thread_count()) {
      Loop& loop = join();
      loop.drain();
      close(loop);
      leave(loop);
    }
  }

  std::mutex mutex_;
  std::condition_variable loop_opened_;
  std::condition_variable helper_left_;
  std::vector<Loop*> open_loops_;
  std::atomic<bool> has_work_ = false;
  std::atomic<bool> is_started_ = false;
};

std::atomic<int> thread_limit = std::numeric_limits<int>::max();

}  // namespace

int thread_count() {
  static const auto machine = static_cast<int>(std::thread::hardware_concurrency());
  return std::max(1, std::min(machine, thread_limit.load()));
}

void limit_threads(int most) { thread_limit = std::min(most, thread_limit.load()); }

void parallel_for(int64_t count, const std::function<void(int64_t)>& task) {
  if (count <= 1 || thread_count() == 1) {
    for (int64_t i = 0; i < count; ++i) task(i);
    return;
  }
  Loop loop{.task = task, .count = count};
  per_process<Pool>().run(loop);
  if (loop.error) std::rethrow_exception(loop.error);
}

}  // namespace quark
