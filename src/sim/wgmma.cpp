// A warpgroup's ops. Each of its four warps computes its own 16 rows of a wgmma when it gets there,
// but the op holds its registers and its shared memory until a wait retires it in all four.
#include <algorithm>
#include <span>

#include "sim/access.h"
#include "sim/fragments.h"
#include "sim/handlers.h"

namespace quark::sim {
namespace {

using ir::OpCode;

constexpr int kWarpRows = 16;
constexpr int kStepBytes = 32;  // The 16 values of k.

int first_of_warpgroup(const Warp& warp) { return warp.index - warp.index % kWarpsPerGroup; }

void require_warpgroup(const Warp& warp) {
  warp.require_all_lanes();
  if (first_of_warpgroup(warp) + kWarpsPerGroup > std::ssize(warp.block.warps)) {
    warp.fail(0, "needs a whole warpgroup, but the block ends within this one");
  }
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
  void load(Words& fragment, int first_row, int chunk, bool transposed) const {
    const int corner = start_ + first_row * kSwizzleRowBytes + chunk * kSwizzleChunkBytes;
    const auto row = [&](int r) {
      return access_.at(0, swizzled(corner + r * kSwizzleRowBytes), kSwizzleChunkBytes);
    };
    load_fragment(fragment, row, transposed);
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

LeftOperand left_operand(Warp& warp, const Instruction& instruction, const SharedAccess& access) {
  const bool is_f16 = static_cast<ir::Type>(instruction.op->attributes[0]) == ir::Type::kF16;
  if (instruction.op->code == OpCode::kWgmmaRegisters) {
    const std::span<const Slot> slots = std::span(instruction.operands).subspan(1);
    hold_registers(warp, slots);
    const auto held = [&](int i) { return &warp.words[slots[i]]; };
    return {{held(0), held(1), held(2), held(3)}, is_f16};
  }
  const SharedOperand a(warp, access, instruction.operands[0], kWarpsPerGroup * kWarpRows,
                        kStepBytes);
  const int first_row = warp.index % kWarpsPerGroup * kWarpRows;
  std::array<Words, 4> loaded;
  for (int i = 0; i < 4; ++i) a.load(loaded[i], first_row + i % 2 * 8, i / 2, false);
  return {{&loaded[0], &loaded[1], &loaded[2], &loaded[3]}, is_f16};
}

void wgmma(Warp& warp, const Instruction& instruction) {
  require_warpgroup(warp);
  const ir::Op& op = *instruction.op;
  const bool transposed = op.attributes[1] != 0;
  const int columns = 2 * static_cast<int>(instruction.results.size());
  if (warp.wgmmas.fences == 0) warp.fail(0, "needs a wgmma fence before the first wgmma");
  hold_registers(warp, instruction.results);
  if (const bool accumulates = op.operands.size() > instruction.operands.size(); !accumulates) {
    for (const Slot slot : instruction.results) warp.words[slot].fill(0);
  }

  const SharedAccess access(warp, warp.block, History::Kind::kAsyncRead,
                            {warp.wgmmas.agent, warp.wgmmas.committed + 1});
  const LeftOperand a = left_operand(warp, instruction, access);
  const SharedOperand b(warp, access, instruction.operands[op.code == OpCode::kWgmmaShared ? 1 : 0],
                        transposed ? 16 : columns, transposed ? kSwizzleRowBytes : kStepBytes);
  for (int tile = 0; tile < columns / 8; ++tile) {
    std::array<Words, 2> right;
    for (int step = 0; step < 2; ++step) {
      b.load(right[step], 8 * (transposed ? step : tile), transposed ? tile : step, transposed);
    }
    const auto sum = [&](int i) { return &warp.words[instruction.results[4 * tile + i]]; };
    a.multiply_add({&right[0], &right[1]}, {sum(0), sum(1), sum(2), sum(3)});
  }
}

void fence(Warp& warp, const Instruction& /*instruction*/) {
  require_warpgroup(warp);
  ++warp.wgmmas.fences;
}

void commit(Warp& warp, const Instruction& /*instruction*/) {
  require_warpgroup(warp);
  ++warp.wgmmas.committed;
}

void wait(Warp& warp, const Instruction& instruction) {
  require_warpgroup(warp);
  Wgmmas& wgmmas = warp.wgmmas;
  const auto allowed = static_cast<uint32_t>(instruction.op->attributes[0]);
  const uint32_t last = wgmmas.committed - std::min(allowed, wgmmas.committed);
  const auto lags = [&](const Warp& peer) { return peer.wgmmas.committed < last; };
  const auto peers = std::span(warp.block.warps).subspan(first_of_warpgroup(warp), kWarpsPerGroup);
  if (std::ranges::any_of(peers, lags)) {
    warp.stall();
    return;
  }
  wgmmas.retired = std::max(wgmmas.retired, last);
  warp.clock.learn({wgmmas.agent, last});
}

/// A warp can only grow by what others have given up.
void set_registers(Warp& warp, const Instruction& instruction) {
  require_warpgroup(warp);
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
    case OpCode::kWgmmaRegisters: return wgmma;
    case OpCode::kWgmmaFence: return fence;
    case OpCode::kWgmmaCommit: return commit;
    case OpCode::kWgmmaWait: return wait;
    case OpCode::kSetRegisters: return set_registers;
    default: return nullptr;
  }
}

}  // namespace quark::sim
