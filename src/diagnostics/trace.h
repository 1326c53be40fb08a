// A timeline of what each multiprocessor does, from timestamps taken in the kernels.
#pragma once

#include <string>
#include <vector>

#include "ir/timestamps.h"
#include "runtime/device.h"

namespace quark::diagnostics {

/// Times are in nanoseconds since the first block began.
struct TracedPhase {
  ir::Phase phase;
  int64_t begin;
  int64_t end;
};

/// As its first thread saw it.
struct TracedBlock {
  int launch;
  int index;
  int multiprocessor;
  std::vector<TracedPhase> phases;

  int64_t begin() const { return phases.front().begin; }
  int64_t end() const { return phases.back().end; }
};

struct Trace {
  std::vector<std::string> labels;  // Of the launches.
  std::vector<TracedBlock> blocks;
};

/// Runs the recording as a graph so many times, and traces the last.
Trace trace(Stream& stream, const Recording& recording, int runs, const Progress& progress = {});

/// In the Chrome trace format, which Perfetto opens.
std::string to_chrome_trace(const Trace& trace);

}  // namespace quark::diagnostics
