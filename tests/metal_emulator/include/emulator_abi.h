// What a compiled kernel and the emulator know of each other. Kernels have no standard headers.
#pragma once

namespace emulator {

/// What a kernel's attributes can bind.
struct Bindings {
  const void* buffer;
  void* threadgroup_memory;
  unsigned position[3];
  unsigned simdgroup;
  unsigned lane;
};

/// Each waits for the other lanes, or threads, which must be at the same `line`.
struct Collectives {
  unsigned (*shuffle)(unsigned bits, unsigned source_lane, int line);
  unsigned (*own_lane)();
  void (*multiply_accumulate)(float* d, const float* a, const float* b, const float* c, int line);
  void (*barrier)(int line);
};

using Entry = void(const Bindings&);

}  // namespace emulator
