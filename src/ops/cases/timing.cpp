#include "ops/cases/timing.h"

#include "runtime/device.h"
#include "tuning/timing.h"

namespace quark::ops {
namespace {

/// Twice the largest L2 cache: the 96 MB of an RTX 5090.
constexpr size_t kColdBytes = size_t{192} << 20;

}  // namespace

CaseTimer::CaseTimer(const Case& timed_case, Device& device)
    : work_(timed_case.work), default_launch_(timed_case.launch), stream_(device.create_stream()) {
  Operands operands(*stream_, 1);
  do {
    operands.next_layer();
    layers_.push_back(timed_case.build(operands));
  } while (device.info().is_gpu() && layers_.size() < tuning::kLaunchesInAGraph &&
           operands.cold_bytes() < kColdBytes);
  stream_->synchronize();
}

Timing CaseTimer::time(const Launcher& launch) {
  Recording recording(stream_->device().shared_from_this());
  for (const std::any& layer : layers_) (launch ? launch : default_launch_)(recording, layer);
  const double seconds = tuning::seconds_per_command(*stream_, recording.commands()) *
                         static_cast<double>(recording.commands().size()) /
                         static_cast<double>(layers_.size());
  return {.microseconds = seconds * 1e6,
          .teraflops = work_.flops / seconds * 1e-12,
          .gigabytes = work_.bytes / seconds * 1e-9};
}

}  // namespace quark::ops
