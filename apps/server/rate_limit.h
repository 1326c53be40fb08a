#pragma once

#include <algorithm>
#include <chrono>

namespace quark::server {

/// A token bucket.
class RateLimit {
 public:
  using Clock = std::chrono::steady_clock;

  RateLimit(int per_second, int burst) : per_second_(per_second), burst_(burst), tokens_(burst) {}

  /// Whether one more event is allowed. If so, it counts.
  bool allows() {
    const Clock::time_point now = Clock::now();
    tokens_ = std::min(
        burst_, tokens_ + per_second_ * std::chrono::duration<double>(now - filled_).count());
    filled_ = now;
    if (tokens_ < 1) return false;
    tokens_ -= 1;
    return true;
  }

 private:
  double per_second_;
  double burst_;
  double tokens_;
  Clock::time_point filled_ = Clock::now();
};

}  // namespace quark::server
