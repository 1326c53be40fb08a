// A warpgroup's ops. Each of its four warps computes its own 16 rows of a wgmma when it gets there,
// but the op holds its registers and its shared memory until a wait retires it in all four.
#include <algorithm>
#include <span>

#include "sim/access.h"
#include "sim/fragments.h"
#include "sim/handlers.h"
#include "sim/scalar.h"

namespace quark::sim {
namespace {

using ir::OpCode;

constexpr int kWarpRows = 16;
constexpr int kStepBytes = 32;  // The 16 values of k.

std::span<const Warp> warpgroup_of(const Warp& warp) {
  warp.require_all_lanes();
  const size_t first = warp.index - warp.index % kWarpsPerGroup;
  if (first + kWarpsPerGroup > warp.block.warps.size()) {
    warp.fail(0, "needs a whole warpgroup, but the block ends within this one");
  }
  return {&warp.block.warps[first], kWarpsPerGroup};
}

/// An operand in shared memory, of `rows` rows of which `width` bytes are used.
class SharedOperand {
 public:
  SharedOperand(const Warp& warp, const SharedAccess& access, Slot slot, int rows, int width)
      : access_(access) {
    const Pointers& pointers = warp.pointers[slot];
    for (int lane = 0; lane < kWarpSize; ++lane) {
      if (pointers[lane] != pointers[0]) warp.fail(lane, "lanes disagree on an operand's address");
    }
    start_ = shared_address(warp, 0, pointers[0], width, kSwizzleChunkBytes);
    const int column = start_ % kSwizzlePeriod;
    if (column + width > kSwizzleRowBytes) {
      warp.fail(0,
                "misaligned: the {} bytes at shared address {} must lie in a row that is a "
                "multiple of 8",
                width, start_);
    }
    shared_address(warp, 0, pointers[0] + -column, rows * kSwizzleRowBytes, kSwizzlePeriod);
  }

  /// The 8 x 8 matrix from that row on, in that 16-byte chunk of the rows.
  Words fragment(int first_row, int chunk, bool transposed) const {
    const int corner = start_ + first_row * kSwizzleRowBytes + chunk * kSwizzleChunkBytes;
    const auto row = [&](int r) {
      return access_.at(0, swizzled(corner + r * kSwizzleRowBytes), kSwizzleChunkBytes);
    };
    return load_fragment(row, transposed);
  }

 private:
  const SharedAccess& access_;
  int start_ = 0;
};

void hold_registers(Warp& warp, std::span<const Slot> slots) {
  Wgmmas& wgmmas = warp.wgmmas;
  for (const Slot slot : slots) {
    Wgmmas::Register& held = wgmmas.registers[slot];
    if (held.fences_needed > wgmmas.fences) {
      warp.fail(0, "needs a wgmma fence after {}",
                held.writer == warp.current->op
                    ? "the copy of its accumulator, which something else still uses"
                    : mention(*held.writer) + ", which wrote one of its registers");
    }
    held.group = wgmmas.committed + 1;
    held.user = warp.current->op;
  }
}

std::array<Words, 4> left_fragments(Warp& warp, const Instruction& instruction,
                                    const SharedAccess& access) {
  std::array<Words, 4> fragments;
  if (instruction.op->code == OpCode::kWgmmaRegisters) {
    const std::span<const Slot> slots = std::span(instruction.operands).subspan(1);
    hold_registers(warp, slots);
    for (int i = 0; i < 4; ++i) fragments[i] = warp.words[slots[i]];
  } else {
    const SharedOperand a(warp, access, instruction.operands[0], kWarpsPerGroup * kWarpRows,
                          kStepBytes);
    const int first_row = warp.index % kWarpsPerGroup * kWarpRows;
    for (int i = 0; i < 4; ++i) fragments[i] = a.fragment(first_row + i % 2 * 8, i / 2, false);
  }
  return fragments;
}

template <auto kWiden>
void wgmma(Warp& warp, const Instruction& instruction) {
  warpgroup_of(warp);
  const ir::Op& op = *instruction.op;
  const bool transposed = op.attributes[1] != 0;
  const bool accumulates = op.operands.size() > instruction.operands.size();
  const int columns = 2 * static_cast<int>(instruction.results.size());
  if (warp.wgmmas.fences == 0) warp.fail(0, "needs a wgmma fence before the first wgmma");
  hold_registers(warp, instruction.results);

  const SharedAccess access(warp, warp.block, History::Kind::kAsyncRead,
                            {warp.wgmmas.agent, warp.wgmmas.committed + 1});
  const LeftOperand<kWiden> a(left_fragments(warp, instruction, access));
  const SharedOperand b(warp, access, instruction.operands[op.code == OpCode::kWgmmaShared ? 1 : 0],
                        transposed ? 16 : columns, transposed ? kSwizzleRowBytes : kStepBytes);
  for (int tile = 0; tile < columns / 8; ++tile) {
    const auto right = [&](int step) {
      return transposed ? b.fragment(8 * step, tile, true) : b.fragment(8 * tile, step, false);
    };
    const auto result = [&](int i) -> Words& {
      return warp.words[instruction.results[4 * tile + i]];
    };
    std::array<Words, 4> sums;
    for (int i = 0; i < 4; ++i) sums[i] = accumulates ? result(i) : Words{};
    a.multiply_add({right(0), right(1)}, sums);
    for (int i = 0; i < 4; ++i) result(i) = sums[i];
  }
}

void fence(Warp& warp, const Instruction& /*instruction*/) {
  warpgroup_of(warp);
  ++warp.wgmmas.fences;
}

void commit(Warp& warp, const Instruction& /*instruction*/) {
  warpgroup_of(warp);
  ++warp.wgmmas.committed;
}

void wait(Warp& warp, const Instruction& instruction) {
  Wgmmas& wgmmas = warp.wgmmas;
  const auto allowed = static_cast<uint32_t>(instruction.op->attributes[0]);
  const uint32_t last = wgmmas.committed - std::min(allowed, wgmmas.committed);
  const auto lags = [&](const Warp& peer) { return peer.wgmmas.committed < last; };
  if (std::ranges::any_of(warpgroup_of(warp), lags)) {
    warp.stall();
    return;
  }
  wgmmas.retired = std::max(wgmmas.retired, last);
  warp.clock.learn({wgmmas.agent, last});
}

/// A warp can only grow by what others have given up.
void set_registers(Warp& warp, const Instruction& instruction) {
  warpgroup_of(warp);
  const auto count = static_cast<int>(instruction.op->attributes[0]);
  const int growth = count - warp.thread_registers;
  if (growth > warp.block.spare_registers) {
    warp.stall();
    return;
  }
  warp.block.spare_registers -= growth;
  warp.thread_registers = count;
}

}  // namespace

void check_wgmma_registers(Warp& warp, const Instruction& instruction) {
  Wgmmas& wgmmas = warp.wgmmas;
  const auto require_free = [&](Slot slot, const char* verb) {
    const Wgmmas::Register& held = wgmmas.registers[slot];
    if (held.group > wgmmas.retired) {
      warp.fail(first_lane(warp.active), "{} a register of {}, which may still be in flight", verb,
                mention(*held.user));
    }
  };
  for (const Slot slot : instruction.operands) require_free(slot, "reads");
  for (const Slot slot : instruction.results) {
    require_free(slot, "writes");
    wgmmas.registers[slot].fences_needed = wgmmas.fences + 1;
    wgmmas.registers[slot].writer = instruction.op;
  }
}

Handler wgmma_handler(const ir::Op& op) {
  switch (op.code) {
    case OpCode::kWgmmaShared:
    case OpCode::kWgmmaRegisters:
      return static_cast<ir::Type>(op.attributes[0]) == ir::Type::kF16
                 ? widened<wgmma<scalar::widen_f16>>()
                 : widened<wgmma<from_bf16>>();
    case OpCode::kWgmmaFence: return fence;
    case OpCode::kWgmmaCommit: return commit;
    case OpCode::kWgmmaWait: return wait;
    case OpCode::kSetRegisters: return set_registers;
    default: return nullptr;
  }
}

}  // namespace quark::sim
