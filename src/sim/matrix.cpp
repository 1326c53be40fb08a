// A single warp's matrix ops: `ldmatrix` and `mma.sync`.
#include "sim/access.h"
#include "sim/fragments.h"
#include "sim/handlers.h"

namespace quark::sim {
namespace {

/// Lanes 8 i to 8 i + 7 point to the rows of fragment i.
void load_matrix(Warp& warp, const Instruction& instruction) {
  warp.require_all_lanes();
  const Pointers& rows = warp.pointers[instruction.operands[0]];
  const SharedAccess access(warp, warp.block, History::Kind::kRead, warp.now);
  for (int i = 0; i < std::ssize(instruction.results); ++i) {
    const auto row = [&](int r) {
      const int lane = i * kFragmentRows + r;
      return access.at(lane, rows[lane], kFragmentRowBytes);
    };
    load_fragment(warp.words[instruction.results[i]], row, instruction.op->attributes[0] != 0);
  }
}

void mma(Warp& warp, const Instruction& instruction) {
  warp.require_all_lanes();
  const auto operand = [&](int i) { return &warp.words[instruction.operands[i]]; };
  const LeftOperand a({operand(0), operand(1), operand(2), operand(3)},
                      instruction.op->operands[0].type == ir::Type::kF16x2);
  Sums sums;
  for (int i = 0; i < 4; ++i) {
    sums[i] = &warp.words[instruction.results[i]];
    *sums[i] = *operand(6 + i);
  }
  a.multiply_add({operand(4), operand(5)}, sums);
}

}  // namespace

Handler matrix_handler(const ir::Op& op) {
  switch (op.code) {
    case ir::OpCode::kLoadMatrix: return load_matrix;
    case ir::OpCode::kMma: return mma;
    default: return nullptr;
  }
}

}  // namespace quark::sim
