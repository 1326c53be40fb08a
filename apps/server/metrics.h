#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string>

#include "protocol.h"

namespace quark::server {

/// What `/metrics` reports. Any thread may count.
struct Metrics {
  using Count = std::atomic<uint64_t>;

  Count worlds = 0;
  Count max_worlds = 0;
  Count device_bytes = 0;
  Count world_steps = 0;
  Count dropped_frames = 0;
  Count sent_bytes = 0;
  std::array<Count, kRefusalCount> refusals{};

  void count_batch(double seconds);
  /// In Prometheus's text format.
  std::string text() const;

 private:
  static constexpr auto kBucketEnds =
      std::to_array({0.005, 0.01, 0.02, 0.03, 0.04, 0.05, 0.0667, 0.1, 0.25, 1.0});

  std::array<Count, kBucketEnds.size() + 1> batches_{};
  Count batch_microseconds_ = 0;
};

}  // namespace quark::server
