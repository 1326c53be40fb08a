// A forked process has its parent's memory, but none of its other threads, and not its GPU.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string_view>

#include "quark/core/error.h"

namespace quark {

/// How many forks lie between the process that loaded quark and this one.
int fork_count();
/// The platform layer calls it in each child.
void count_fork();

/// Something cannot be used because the process was forked.
class ForkError : public InputError {
 public:
  /// `cause` ends just before "before this process was forked". The remedy is added.
  explicit ForkError(std::string_view cause);
};

/// Remembers which process made it.
class ProcessMark {
 public:
  bool is_inherited() const { return forks_ != fork_count(); }

 private:
  int forks_ = fork_count();
};

/// One `T`, which a forked child makes anew. It is never destroyed, since another thread may be
/// using it at exit. Its constructor may run twice.
template <class T>
T& per_process() {
  struct Marked {
    ProcessMark mark;
    T value;
  };
  static std::atomic<Marked*> current = nullptr;
  Marked* found = current;
  while (found == nullptr || found->mark.is_inherited()) {
    auto fresh = std::make_unique<Marked>();
    if (current.compare_exchange_strong(found, fresh.get())) found = fresh.release();
  }
  return found->value;
}

/// If a thread held it at a fork, it throws in the child, where `std::mutex` would wait for ever.
class ForkSafeMutex {
 public:
  void lock();
  void unlock() { mutex_.unlock(); }

 private:
  std::mutex mutex_;
  std::atomic<int> checked_at_ = fork_count();
};

}  // namespace quark
