// A warpgroup's ops. Each of its four warps computes its own 16 rows of a wgmma when it gets there,
// but the op holds its registers and its shared memory until a wait retires it in all four.
#include <algorithm>
#include <span>

#include "sim/access.h"
#include "sim/fp8_product.h"
#include "sim/fragments.h"
#include "sim/handlers.h"

namespace quark::sim {
namespace {

using ir::OpCode;

constexpr int kWarpRows = 16;
constexpr int kIterationBytes = 32;  // Of k.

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
  SharedOperand(const Warp& warp, const SharedAccess& access, Slot slot, int rows, int width,
                int64_t offset = 0)
      : access_(access) {
    const Pointers& pointers = warp.pointers[slot];
    for (int lane = 0; lane < kWarpSize; ++lane) {
      if (pointers[lane] != pointers[0]) warp.fail(lane, "lanes disagree on an operand's address");
    }
    start_ = shared_address(warp, 0, pointers[0] + offset, width, kSwizzleChunkBytes);
    const int column = start_ % kSwizzlePeriod;
    if (column + width > kSwizzleRowBytes) {
      warp.fail(0,
                "misaligned: the {} bytes at shared address {} must lie in a row that is a "
                "multiple of 8",
                width, start_);
    }
    shared_address(warp, 0, pointers[0] + (offset - column), rows * kSwizzleRowBytes,
                   kSwizzlePeriod);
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

std::array<Words, 4> left_fragments(Warp& warp, const Instruction& instruction,
                                    const SharedAccess& access) {
  std::array<Words, 4> fragments;
  if (instruction.op->code == OpCode::kWgmmaRegisters) {
    const std::span<const Slot> slots = std::span(instruction.operands).subspan(1);
    hold_registers(warp, slots);
    for (int i = 0; i < 4; ++i) fragments[i] = warp.words[slots[i]];
    return fragments;
  }
  const SharedOperand a(warp, access, instruction.operands[0], kWarpsPerGroup * kWarpRows,
                        kIterationBytes);
  const int first_row = warp.index % kWarpsPerGroup * kWarpRows;
  for (int i = 0; i < 4; ++i) a.load(fragments[i], first_row + i % 2 * 8, i / 2, false);
  return fragments;
}

template <class Left>
void multiply_add(Warp& warp, const Instruction& instruction, const SharedAccess& access,
                  const Left& a) {
  constexpr int kTilesInRow = kSwizzleRowBytes / kSwizzleChunkBytes;
  const auto& [element, transposed, extension] = instruction.op->attributes;
  const int tiles = columns_of(*instruction.op) / 8;
  const int registers = static_cast<int>(instruction.results.size()) / tiles;
  const Slot slot = instruction.operands[instruction.op->code == OpCode::kWgmmaShared ? 1 : 0];
  const auto add = [&](int tile, const std::array<Words, 2>& b) {
    const auto sum = [&](int i) { return &warp.words[instruction.results[registers * tile + i]]; };
    const auto add_to = [&](const Sums& sums) { a.multiply_add({&b[0], &b[1]}, sums); };
    registers == 2 ? add_to_halves({sum(0), sum(1)}, add_to)
                   : add_to({sum(0), sum(1), sum(2), sum(3)});
  };
  std::array<Words, 2> right;
  if (transposed == 0) {
    const SharedOperand b(warp, access, slot, 8 * tiles, kIterationBytes);
    for (int tile = 0; tile < tiles; ++tile) {
      for (int step = 0; step < 2; ++step) b.load(right[step], 8 * tile, step, false);
      add(tile, right);
    }
    return;
  }
  for (int first = 0; first < tiles; first += kTilesInRow) {
    const SharedOperand b(warp, access, slot, 16, kSwizzleRowBytes, first > 0 ? extension : 0);
    for (int tile = first; tile < std::min(tiles, first + kTilesInRow); ++tile) {
      for (int step = 0; step < 2; ++step) b.load(right[step], 8 * step, tile - first, true);
      add(tile, right);
    }
  }
}

void wgmma(Warp& warp, const Instruction& instruction) {
  require_warpgroup(warp);
  const ir::Op& op = *instruction.op;
  if (warp.wgmmas.fences == 0) warp.fail(0, "needs a wgmma fence before the first wgmma");
  hold_registers(warp, instruction.results);
  if (const bool accumulates = op.operands.size() > instruction.operands.size(); !accumulates) {
    for (const Slot slot : instruction.results) warp.words[slot].fill(0);
  }

  const SharedAccess access(warp, warp.block, History::Kind::kAsyncRead,
                            {warp.wgmmas.agent, warp.wgmmas.committed + 1});
  const std::array<Words, 4> a = left_fragments(warp, instruction, access);
  const LeftFragments left = {&a[0], &a[1], &a[2], &a[3]};
  const auto element = static_cast<ir::Type>(op.attributes[0]);
  if (element == ir::Type::kI8) {
    multiply_add(warp, instruction, access, IntegerLeftOperand(left));
  } else if (is_fp8(element)) {
    multiply_add(warp, instruction, access,
                 Fp8LeftOperand(left, op.operands[1].type == ir::Type::kE5m2x4));
  } else {
    multiply_add(warp, instruction, access, LeftOperand(left, element == ir::Type::kF16));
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
