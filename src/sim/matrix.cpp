// A single warp's matrix ops: `ldmatrix`, `mma.sync` and `simdgroup_multiply_accumulate`.
#include <bit>

#include "sim/access.h"
#include "sim/fp8_product.h"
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
    load_fragment(warp.words[instruction.results[i]], row, instruction.op->attributes[0] != 0);
  }
}

LeftFragments left_of(const Warp& warp, const Instruction& instruction) {
  const auto operand = [&](int i) { return &warp.words[instruction.operands[i]]; };
  return {operand(0), operand(1), operand(2), operand(3)};
}

RightFragments right_of(const Warp& warp, const Instruction& instruction) {
  return {&warp.words[instruction.operands[4]], &warp.words[instruction.operands[5]]};
}

constexpr int kFirstSum = 6;

void mma(Warp& warp, const Instruction& instruction) {
  warp.require_all_lanes();
  Sums sums;
  for (int i = 0; i < 4; ++i) {
    sums[i] = &warp.words[instruction.results[i]];
    *sums[i] = warp.words[instruction.operands[kFirstSum + i]];
  }
  const LeftFragments left = left_of(warp, instruction);
  const RightFragments right = right_of(warp, instruction);
  const ir::Type type = instruction.op->operands[0].type;
  if (type == ir::Type::kI8x4) {
    IntegerLeftOperand(left).multiply_add(right, sums);
  } else if (is_fp8(type)) {
    Fp8LeftOperand(left, type == ir::Type::kE5m2x4).multiply_add(right, sums);
  } else {
    LeftOperand(left, type == ir::Type::kF16x2).multiply_add(right, sums);
  }
}

void mma_into_halves(Warp& warp, const Instruction& instruction) {
  warp.require_all_lanes();
  std::array pairs = {warp.words[instruction.operands[kFirstSum]],
                      warp.words[instruction.operands[kFirstSum + 1]]};
  add_to_halves({pairs.data(), &pairs[1]}, [&](const Sums& sums) {
    LeftOperand(left_of(warp, instruction), /*is_f16=*/true)
        .multiply_add(right_of(warp, instruction), sums);
  });
  for (const int i : {0, 1}) warp.words[instruction.results[i]] = pairs[i];
}

void scaled_mma(Warp& warp, const Instruction& instruction) {
  constexpr std::array<float, 8> kMagnitudes = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
  warp.require_all_lanes();
  const auto operand = [&](int index, int lane) {
    return warp.words[instruction.operands[index]][lane];
  };
  const auto element = [&](int fragment, int row, int k, uint32_t scales) {
    const uint32_t code = operand(fragment, row * kPairsPerRow + k % 32 / 8) >> (k % 8 * 4);
    return ((code & 8) != 0 ? -1.0F : 1.0F) * kMagnitudes[code & 7] *
           from_e4m3(scales >> (k / 16 * 8) & 0x7F);
  };
  std::array<Words, 4> sums;
  for (int i = 0; i < 4; ++i) {
    for (int lane = 0; lane < kWarpSize; ++lane) {
      const int row = lane / kPairsPerRow;
      const int column = lane % kPairsPerRow * 2 + i % 2;
      auto sum = std::bit_cast<float>(operand(kFirstSum + i, lane));
      for (int k = 0; k < 64; ++k) {
        sum += element(k / 32 * 2 + i / 2, row, k, operand(10, row * kPairsPerRow + i / 2)) *
               element(4 + k / 32, column, k, operand(11, column * kPairsPerRow));
      }
      sums[i][lane] = std::bit_cast<uint32_t>(sum);
    }
  }
  for (int i = 0; i < 4; ++i) warp.words[instruction.results[i]] = sums[i];
}

void simd_mma(Warp& warp, const Instruction& instruction) {
  using Square = std::array<std::array<float, kFragmentRows>, kFragmentRows>;
  warp.require_all_lanes();
  const auto square_at = [&](int first) {
    Lanes<std::array<uint32_t, 2>> pairs;
    for (int lane = 0; lane < kWarpSize; ++lane) {
      for (const int i : {0, 1}) pairs[lane][i] = warp.words[instruction.operands[first + i]][lane];
    }
    return std::bit_cast<Square>(pairs);
  };
  const Square a = square_at(0);
  const Square b = square_at(2);
  Square sum = square_at(4);
  for (int row = 0; row < kFragmentRows; ++row) {
    for (int k = 0; k < kFragmentRows; ++k) {
      for (int column = 0; column < kFragmentRows; ++column)
        sum[row][column] += a[row][k] * b[k][column];
    }
  }
  const auto pairs = std::bit_cast<Lanes<std::array<uint32_t, 2>>>(sum);
  for (int lane = 0; lane < kWarpSize; ++lane) {
    for (const int i : {0, 1}) warp.words[instruction.results[i]][lane] = pairs[lane][i];
  }
}

}  // namespace

Handler matrix_handler(const ir::Op& op) {
  switch (op.code) {
    case ir::OpCode::kLoadMatrix: return load_matrix;
    case ir::OpCode::kMma: return op.results.size() == 2 ? mma_into_halves : mma;
    case ir::OpCode::kMmaScaled: return scaled_mma;
    case ir::OpCode::kSimdMma: return simd_mma;
    default: return nullptr;
  }
}

}  // namespace quark::sim
