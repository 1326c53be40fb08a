#include "ops/cases/timing.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>

#include "runtime/device.h"

namespace quark::ops {
namespace {

/// Twice the largest L2 cache: the 96 MB of an RTX 5090.
constexpr size_t kColdBytes = size_t{192} << 20;
/// In a graph. It makes the gap between two graphs negligible, and bounds the copies of weights.
constexpr size_t kLaunches = 48;
constexpr double kSampleSeconds = 1.5e-3;
constexpr size_t kSamples = 5;

bool is_gpu(const Device& device) { return device.info().is_gpu(); }

double seconds_per_launch(Stream& stream, const Graph& graph, int launches) {
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < launches; ++i) stream.launch(graph);
  stream.synchronize();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / launches;
}

}  // namespace

CaseTimer::CaseTimer(const Case& timed_case, Device& device)
    : work_(timed_case.work), default_launch_(timed_case.launch), stream_(device.create_stream()) {
  Operands operands(*stream_, 1);
  do {
    operands.next_layer();
    layers_.push_back(timed_case.build(operands));
  } while (is_gpu(device) && layers_.size() < kLaunches && operands.cold_bytes() < kColdBytes);
  stream_->synchronize();
}

Timing CaseTimer::time(const Launcher& launch) {
  Recording recording(stream_->device().shared_from_this());
  for (const std::any& layer : layers_) (launch ? launch : default_launch_)(recording, layer);
  const double seconds = seconds_per_command(*stream_, recording.commands()) *
                         static_cast<double>(recording.commands().size()) /
                         static_cast<double>(layers_.size());
  return {.microseconds = seconds * 1e6,
          .teraflops = work_.flops / seconds * 1e-12,
          .gigabytes = work_.bytes / seconds * 1e-9};
}

double seconds_per_command(Stream& stream, std::span<const Command> commands) {
  Device& device = stream.device();
  const size_t count = is_gpu(device) ? round_up(kLaunches, commands.size()) : commands.size();
  Recording recording(device.shared_from_this());
  for (size_t i = 0; i < count; ++i) recording.submit(commands[i % commands.size()]);
  const std::unique_ptr<Graph> graph = device.instantiate(recording, {});

  seconds_per_launch(stream, *graph, 1);  // The first launch also uploads the graph.
  const double estimate = std::max(seconds_per_launch(stream, *graph, 1), 1e-6);
  const auto repeats = static_cast<int>(std::ceil(kSampleSeconds / estimate));
  std::array<double, kSamples> samples{};
  for (double& sample : samples) sample = seconds_per_launch(stream, *graph, repeats);
  std::ranges::sort(samples);
  return samples[kSamples / 2] / static_cast<double>(count);
}

}  // namespace quark::ops
