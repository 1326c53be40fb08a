// The objects that commands refer to.
#pragma once

#include <cstddef>
#include <vector>

#include "compiler.h"
#include "objc.h"

namespace emulator {

/// The GPU's addresses are not the host's, and are aligned to little.
class Buffer final : public Object {
 public:
  explicit Buffer(size_t length) : bytes_(kSkipped + length, std::byte{0xFF}) {}

  Reply receive(Message& message) override {
    if (message.is("contents")) return contents();
    if (message.is("gpuAddress")) return gpu_address();
    return Object::receive(message);
  }

  /// Null if it lies elsewhere.
  std::byte* translate(uint64_t address) {
    const uint64_t offset = address - gpu_address();
    return offset < bytes_.size() - kSkipped ? contents() + offset : nullptr;
  }

 private:
  static constexpr size_t kSkipped = 16;

  std::byte* contents() { return &bytes_[kSkipped]; }
  uint64_t gpu_address() { return reinterpret_cast<uintptr_t>(contents()) + (uint64_t{1} << 60); }

  std::vector<std::byte> bytes_;
};

struct Pipeline final : Object {
  explicit Pipeline(Kernel compiled) : kernel(std::move(compiled)) {}

  Reply receive(Message& message) override {
    if (message.is("threadExecutionWidth")) return message.fails() ? 64 : 32;
    if (message.is("maxTotalThreadsPerThreadgroup"))
      return message.fails() ? 0 : kernel.max_threads;
    return Object::receive(message);
  }

  Kernel kernel;
};

/// An MTLCommandQueue. Its work is done only when it is waited for, so that a missing wait shows.
Object* new_command_queue();

}  // namespace emulator
