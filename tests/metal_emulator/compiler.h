#pragma once

#include <string>
#include <vector>

#include "emulator_abi.h"

namespace emulator {

struct Kernel {
  std::string name;
  int max_threads = 0;
  std::vector<bool> is_pointer;  // For each 8 bytes of its arguments.
  bool takes_buffer = false;
  bool takes_threadgroup_memory = false;
  Entry* entry = nullptr;
};

/// Compiles a source of one kernel with clang, as C++14, and loads it. Throws a `quark::Error` with
/// clang's complaint. The machine code is cached on disk.
Kernel compile(const std::string& source);

}  // namespace emulator
