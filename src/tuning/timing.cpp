#include "tuning/timing.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>

#include "runtime/device.h"

namespace quark::tuning {
namespace {

constexpr double kSampleSeconds = 1.5e-3;
constexpr size_t kSamples = 5;

double seconds_per_launch(Stream& stream, const Graph& graph, int launches) {
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < launches; ++i) stream.launch(graph);
  stream.synchronize();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / launches;
}

}  // namespace

double seconds_per_command(Stream& stream, std::span<const Command> commands) {
  Device& device = stream.device();
  const size_t count =
      device.info().is_gpu() ? round_up(kLaunchesInAGraph, commands.size()) : commands.size();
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

}  // namespace quark::tuning
