#include "metrics.h"

#include <algorithm>

#include "core/format.h"

namespace quark::server {

void Metrics::count_batch(double seconds) {
  ++batches_.at(std::ranges::lower_bound(kBucketEnds, seconds) - kBucketEnds.begin());
  batch_microseconds_ += static_cast<uint64_t>(1e6 * seconds);
}

std::string Metrics::text() const {
  std::string out;
  const auto declare = [&](std::string_view name, std::string_view type, std::string_view help) {
    out += fmt::format("# HELP quark_{0} {2}\n# TYPE quark_{0} {1}\n", name, type, help);
  };
  const auto sample = [&](std::string_view name, auto value) {
    out += fmt::format("quark_{} {}\n", name, value);
  };
  const auto single = [&](std::string_view name, const Count& count, std::string_view help) {
    declare(name, name.ends_with("_total") ? "counter" : "gauge", help);
    sample(name, count.load());
  };
  single("worlds", worlds, "Players who hold a world.");
  single("max_worlds", max_worlds, "How many may.");
  single("device_memory_bytes", device_bytes, "Memory taken on the model's device.");
  single("world_steps_total", world_steps, "Steps of four frames, over all worlds.");
  single("dropped_frames_total", dropped_frames, "Frames not sent, since their player was behind.");
  single("sent_bytes_total", sent_bytes, "Bytes of messages to players.");

  declare("refusals_total", "counter", "Errors sent to players, by their code.");
  for (int code = 0; code < kRefusalCount; ++code) {
    sample(fmt::format("refusals_total{{code=\"{}\"}}", name_of(static_cast<Refusal>(code))),
           refusals.at(code).load());
  }

  declare("batch_seconds", "histogram", "From a batch's controls to its pixels on the device.");
  uint64_t count = 0;
  for (size_t bucket = 0; bucket < batches_.size(); ++bucket) {
    count += batches_.at(bucket);
    const std::string end =
        bucket < kBucketEnds.size() ? fmt::format("{}", kBucketEnds.at(bucket)) : "+Inf";
    sample(fmt::format("batch_seconds_bucket{{le=\"{}\"}}", end), count);
  }
  sample("batch_seconds_sum", static_cast<double>(batch_microseconds_) / 1e6);
  sample("batch_seconds_count", count);
  return out;
}

}  // namespace quark::server
