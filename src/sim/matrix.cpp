// A single warp's matrix ops: `ldmatrix` and `mma.sync`.
#include "sim/access.h"
#include "sim/fragments.h"
#include "sim/handlers.h"
#include "sim/scalar.h"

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
    warp.words[instruction.results[i]] = load_fragment(row, instruction.op->attributes[0] != 0);
  }
}

template <auto kWiden>
void mma(Warp& warp, const Instruction& instruction) {
  warp.require_all_lanes();
  const auto operand = [&](int i) -> const Words& { return warp.words[instruction.operands[i]]; };
  const LeftOperand<kWiden> a({operand(0), operand(1), operand(2), operand(3)});
  std::array sums = {operand(6), operand(7), operand(8), operand(9)};
  a.multiply_add({operand(4), operand(5)}, sums);
  for (int i = 0; i < 4; ++i) warp.words[instruction.results[i]] = sums[i];
}

}  // namespace

Handler matrix_handler(const ir::Op& op) {
  switch (op.code) {
    case ir::OpCode::kLoadMatrix: return widened<load_matrix>();
    case ir::OpCode::kMma:
      return op.operands[0].type == ir::Type::kF16x2 ? widened<mma<scalar::widen_f16>>()
                                                     : widened<mma<from_bf16>>();
    default: return nullptr;
  }
}

}  // namespace quark::sim
