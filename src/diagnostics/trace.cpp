#include "diagnostics/trace.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "core/format.h"
#include "runtime/transfer.h"

namespace quark::diagnostics {
namespace {

using ir::Phase;
using ir::Timestamp;
using KernelPointer = std::shared_ptr<const ir::Kernel>;

int64_t most_blocks(const ir::Kernel& kernel) {
  const auto [across, down, deep] = kernel.geometry.blocks;
  return int64_t{across} * down * deep;
}

/// Only a kernel of one wave has blocks that stay for many tiles.
int capacity_for(const ir::Kernel& kernel) {
  return most_blocks(kernel) <= kernel.target.multiprocessors ? 256 : 16;
}

std::vector<TracedPhase> phases_of(std::span<const Timestamp> stamps, uint32_t origin) {
  std::vector<TracedPhase> phases;
  for (const Timestamp& stamp : stamps) {
    const int64_t time = static_cast<int32_t>(stamp.nanoseconds - origin);
    if (!phases.empty()) phases.back().end = time;
    if (stamp.phase == Phase::kExit) break;
    if (phases.empty() || phases.back().phase != stamp.phase)
      phases.push_back({stamp.phase, time, time});
  }
  return phases;
}

void start_from_zero(std::vector<TracedBlock>& blocks) {
  std::ranges::stable_sort(blocks, {}, &TracedBlock::begin);
  const int64_t first = blocks.empty() ? 0 : blocks.front().begin();
  for (TracedBlock& block : blocks) {
    for (TracedPhase& phase : block.phases)
      phase = {phase.phase, phase.begin - first, phase.end - first};
  }
}

std::string_view name_of(Phase phase) {
  switch (phase) {
    case Phase::kSetUp: return "set-up";
    case Phase::kGridWait: return "grid wait";
    case Phase::kFirstLoads: return "first loads";
    case Phase::kMainLoop: return "main loop";
    case Phase::kEpilogue: return "epilogue";
    default: return "work";
  }
}

/// Events on one track must nest, so a span that overlaps another goes on a further track.
class Tracks {
 public:
  Tracks(std::string& out, int process, std::string_view name) : out_(out), process_(process) {
    write({{"ph", "M"}, {"name", "process_name"}, {"args", {{"name", name}}}});
  }

  /// The first of the group's tracks that is free. Spans must come in the order of their starts.
  int place(int group, std::string_view name, int64_t begin, int64_t end) {
    constexpr int kMostInGroup = 1000;
    std::vector<int64_t>& ends = ends_[group];
    const auto lane =
        std::ranges::find_if(ends, [&](int64_t busy) { return busy <= begin; }) - ends.begin();
    const int track = (group + 1) * kMostInGroup + static_cast<int>(lane);
    if (lane == std::ssize(ends)) {
      ends.emplace_back();
      write({{"ph", "M"}, {"name", "thread_name"}, {"tid", track}, {"args", {{"name", name}}}});
    }
    ends[lane] = end;
    return track;
  }

  void add(int track, std::string_view category, std::string_view name, int64_t begin, int64_t end,
           nlohmann::json arguments = {}) {
    nlohmann::json event = {{"ph", "X"},
                            {"tid", track},
                            {"cat", category},
                            {"name", name},
                            {"ts", static_cast<double>(begin) / 1e3},
                            {"dur", static_cast<double>(end - begin) / 1e3}};
    if (!arguments.is_null()) event["args"] = std::move(arguments);
    write(std::move(event));
  }

 private:
  void write(nlohmann::json event) {
    event["pid"] = process_;
    out_.append(out_.ends_with('[') ? "\n" : ",\n").append(event.dump());
  }

  std::string& out_;
  int process_;
  std::map<int, std::vector<int64_t>> ends_;
};

}  // namespace

Trace trace(Stream& stream, const Recording& recording, int runs, const Progress& progress) {
  Trace result;
  Recording stamped(stream.device().shared_from_this());
  std::map<KernelPointer, KernelPointer> kernels;
  for (const Command& command : recording.commands()) {
    Launch launch = std::get<Launch>(command);
    const int capacity = capacity_for(*launch.kernel);
    KernelPointer& kernel = kernels[launch.kernel];
    if (!kernel) kernel = std::make_shared<ir::Kernel>(with_timestamps(*launch.kernel, capacity));
    launch.kernel = kernel;
    launch.arguments.push_back(
        make_zeros(stream, DType::kI32, {most_blocks(*kernel), capacity, 2}));
    result.labels.push_back(launch.summary.label);
    stamped.submit(std::move(launch));
  }
  const std::unique_ptr<Graph> graph = stream.device().instantiate(stamped, progress);
  for (int run = 0; run < runs; ++run) stream.launch(*graph);

  std::optional<uint32_t> origin;
  for (int launch = 0; launch < std::ssize(result.labels); ++launch) {
    const Tensor& log = std::get<Launch>(stamped.commands()[launch]).arguments.back();
    std::vector<Timestamp> stamps(log.extent(0) * log.extent(1));
    stream.download(std::as_writable_bytes(std::span(stamps)), log);
    for (int block = 0; block < log.extent(0); ++block) {
      const auto own = std::span(stamps).subspan(block * log.extent(1), log.extent(1));
      if (own[0].phase == Phase::kUnused) continue;
      origin = origin.value_or(own[0].nanoseconds);
      result.blocks.push_back({launch, block, own[0].multiprocessor, phases_of(own, *origin)});
    }
  }
  start_from_zero(result.blocks);
  return result;
}

std::string to_chrome_trace(const Trace& trace) {
  std::string out = R"({"displayTimeUnit": "ns", "traceEvents": [)";
  Tracks kernels(out, 1, "Kernels");
  std::map<int, int64_t> ends;
  for (const TracedBlock& block : trace.blocks)
    ends[block.launch] = std::max(ends[block.launch], block.end());
  Tracks multiprocessors(out, 2, "Multiprocessors");
  for (const TracedBlock& block : trace.blocks) {
    const std::string& label = trace.labels[block.launch];
    if (const auto first = ends.extract(block.launch)) {
      kernels.add(kernels.place(0, "Launches", block.begin(), first.mapped()), "kernel", label,
                  block.begin(), first.mapped(), {{"launch", block.launch}});
    }
    const int track =
        multiprocessors.place(block.multiprocessor, fmt::format("SM {}", block.multiprocessor),
                              block.begin(), block.end());
    multiprocessors.add(
        track, "block", label, block.begin(), block.end(),
        {{"launch", block.launch}, {"block", block.index}, {"sm", block.multiprocessor}});
    for (const auto& [phase, begin, end] : block.phases) {
      if (end > begin) multiprocessors.add(track, "phase", name_of(phase), begin, end);
    }
  }
  return out + "\n]}\n";
}

}  // namespace quark::diagnostics
