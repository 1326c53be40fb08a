#include "core/fork.h"

#include "core/format.h"

namespace quark {
namespace {

std::atomic<int> forks = 0;

}  // namespace

int fork_count() { return forks.load(std::memory_order_relaxed); }

void count_fork() { ++forks; }

ForkError::ForkError(std::string_view cause)
    : InputError(fmt::format(
          "{} before this process was forked, so it cannot be used here: fork before using quark, "
          "or start a new process instead, as Python's start method 'spawn' does",
          cause)) {}

void ForkSafeMutex::lock() {
  if (checked_at_ != fork_count()) {
    // No thread of this process gets past here until the check is done.
    const std::scoped_lock checking(per_process<std::mutex>());
    if (checked_at_ != fork_count()) {
      if (!mutex_.try_lock()) throw ForkError("this device was busy for another thread");
      mutex_.unlock();
      checked_at_ = fork_count();
    }
  }
  mutex_.lock();
}

}  // namespace quark
