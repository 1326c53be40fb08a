#include "lang/warpgroup_matrix.h"

#include <functional>

namespace quark::lang {
namespace {

using ir::OpCode;

constexpr int kDepthBytes = 32;

struct Instruction {
  OpCode code;
  const SharedTile& right;
  bool transposed;
  std::function<ir::Values(int k)> operands_at;
};

/// As many instructions as `depth` takes, as one group. Without `sums` the first overwrites.
Tile start(const Instruction& instruction, int depth, const Window& window, ir::Values sums,
           Location where) {
  const SharedTile& right = instruction.right;
  const auto element = static_cast<int64_t>(element_type(right.base.dtype));
  const bool is_extended = instruction.transposed && window.columns > right.columns;
  emit(OpCode::kWgmmaFence, {}, {}, {}, where);
  for (int k = 0; k < depth; k += kDepthBytes / size_of(right.base.dtype)) {
    ir::Values operands = instruction.operands_at(k);
    operands.insert(operands.end(), sums.begin(), sums.end());
    const int to_spare_rows = right.bytes() / right.rows * (right.rows - k);
    sums = emit(instruction.code, std::move(operands), std::vector(window.columns / 2, F32::kType),
                {element, instruction.transposed ? 1 : 0, is_extended ? to_spare_rows : 0}, where);
  }
  emit(OpCode::kWgmmaCommit, {}, {}, {}, where);
  return Tile::from_registers(window, std::vector<F32>(sums.begin(), sums.end()));
}

Instruction from_registers(const PackedTile& left, const SharedTile& right, bool transposed) {
  return {OpCode::kWgmmaRegisters, right, transposed, [&left, &right, transposed](int k) {
            ir::Values operands = left.left_operand(0, k / left.fragment_columns());
            operands.insert(operands.begin(),
                            right.base.advanced(k, transposed ? right.columns : 1).address);
            return operands;
          }};
}

Instruction from_shared(const SharedTile& left, const SharedTile& right) {
  return {OpCode::kWgmmaShared, right, false, [&left, &right](int k) {
            return ir::Values{(left.base + k).address, (right.base + k).address};
          }};
}

}  // namespace

void start_multiply_add(Tile& sum, const SharedTile& left, const SharedTile& right,
                        Location where) {
  sum = start(from_shared(left, right), left.columns, sum.window(), values_of(sum.registers()),
              where);
}

Tile start_multiply(const Window& window, const SharedTile& left, const SharedTile& right,
                    Location where) {
  return start(from_shared(left, right), left.columns, window, {}, where);
}

Tile start_multiply(const Window& window, const PackedTile& left, const SharedTile& right,
                    Location where) {
  return start(from_registers(left, right, false), left.columns(), window, {}, where);
}

// The hardware calls a right operand transposed if its rows are steps of k.
void start_multiply_add_untransposed(Tile& sum, const PackedTile& left, const SharedTile& right,
                                     Location where) {
  sum = start(from_registers(left, right, true), left.columns(), sum.window(),
              values_of(sum.registers()), where);
}

void wait_for_products(int unfinished, Location where) {
  emit(OpCode::kWgmmaWait, {}, {}, {unfinished}, where);
}

}  // namespace quark::lang
