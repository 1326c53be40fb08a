#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>

namespace quark {

/// Threads get it in the order in which they ask. With `std::mutex`, one that locks again at once
/// can keep the others out for good.
class FairMutex {
 public:
  void lock() {
    std::unique_lock guard(mutex_);
    const uint64_t ticket = issued_++;
    called_.wait(guard, [&] { return serving_ == ticket; });
  }

  void unlock() {
    const std::scoped_lock guard(mutex_);
    ++serving_;
    called_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable called_;
  uint64_t issued_ = 0;
  uint64_t serving_ = 0;
};

}  // namespace quark
