// Kernels that record when each block enters each phase of its work.
#pragma once

#include <cstdint>

#include "ir/kernel.h"

namespace quark::ir {

enum class Phase : uint8_t {
  kUnused,  // The rest of a block's room.
  kSetUp,
  kGridWait,
  kFirstLoads,
  kMainLoop,
  kEpilogue,
  kWork,  // Of a kernel that marks no phases.
  kExit,
};

/// What `kTimestamp` writes.
struct Timestamp {
  uint32_t nanoseconds;  // It wraps.
  Phase phase;
  uint8_t padding;
  uint16_t multiprocessor;
};

/// A copy with one more parameter, which has room for `capacity` timestamps for each block, in the
/// order of their indices. Each block's first thread writes them. Once they are full, it overwrites
/// the last.
Kernel with_timestamps(Kernel kernel, int capacity);

}  // namespace quark::ir
