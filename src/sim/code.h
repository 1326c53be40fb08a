// A kernel as the simulator runs it: a flat list of instructions on numbered registers.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "ir/kernel.h"

namespace quark::sim {

struct Warp;
struct Instruction;

using Handler = void (*)(Warp&, const Instruction&);

/// An index into a warp's words or its pointers, as the value's type says.
using Slot = int;

struct Instruction {
  Handler run = nullptr;
  const ir::Op* op = nullptr;  // What it came from. The binding of a parameter has none.
  std::vector<Slot> operands;
  std::vector<Slot> results;
  int64_t immediate = 0;  // A jump's target, a constant's bits, or a buffer's number.
};

/// A half-open range of instructions that may run again.
struct Loop {
  int begin = 0;
  int end = 0;
};

struct SharedBuffer {
  int offset = 0;
  int bytes = 0;
};

struct Code {
  std::shared_ptr<const ir::Kernel> kernel;
  std::vector<Instruction> instructions;
  std::vector<SharedBuffer> shared_buffers;
  int word_slots = 0;
  int pointer_slots = 0;
  int wgmma_slots = 0;        // The first so many words are the ones that wgmma ops use.
  bool starts_early = false;  // While the kernel before it still runs.
  bool signals = false;
  bool awaits = false;
  std::vector<int> written_parameters;  // Or more.
};

inline bool is_pointer(ir::Type type) {
  return type == ir::Type::kGlobalPtr || type == ir::Type::kSharedPtr;
}

Code flatten(std::shared_ptr<const ir::Kernel> kernel);

enum class RegisterKind : uint8_t { kWord, kPointer, kWgmma };

/// Renumbers the instructions' virtual registers into few slots, so that a warp stays in the host's
/// cache. `loops` are in the order in which they end.
void assign_slots(Code& code, const std::vector<RegisterKind>& registers,
                  const std::vector<Loop>& loops);

}  // namespace quark::sim
