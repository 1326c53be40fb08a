#include "ir/passes/range.h"

#include <algorithm>
#include <bit>

namespace quark::ir {
namespace {

Range point(int64_t value) { return {value, value}; }

/// What may wrap around is unknown.
Range hull(std::initializer_list<int64_t> ends) {
  const Range all;
  const auto [low, high] = std::minmax(ends);
  return low < all.low || high > all.high ? all : Range{low, high};
}

Range truth(bool always, bool never) { return {always ? 1 : 0, never ? 0 : 1}; }

Range bitwise_range(OpCode code, Range a, Range b) {
  if (a.is_point() && b.is_point()) {
    if (code == OpCode::kAnd) return point(a.low & b.low);
    return point(code == OpCode::kOr ? a.low | b.low : a.low ^ b.low);
  }
  if (code == OpCode::kAnd && (a.low >= 0 || b.low >= 0)) {
    return {0, std::min(a.low >= 0 ? a.high : b.high, b.low >= 0 ? b.high : a.high)};
  }
  if (a.low < 0 || b.low < 0) return {};
  const auto ones = std::bit_ceil(static_cast<uint64_t>(std::max(a.high, b.high)) + 1) - 1;
  return {code == OpCode::kOr ? std::max(a.low, b.low) : 0, static_cast<int64_t>(ones)};
}

/// Division is defined only for a dividend from 0 and a divisor from 1.
Range division_range(OpCode code, Range a, Range b) {
  a.low = std::max<int64_t>(a.low, 0);
  if (a.high < 0 || b.low < 1) return {};
  if (code == OpCode::kDiv) return {a.low / b.high, a.high / b.low};
  if (b.is_point() && a.low / b.low == a.high / b.low) return {a.low % b.low, a.high % b.low};
  return {0, std::min(a.high, b.high - 1)};
}

Range binary_range(OpCode code, Range a, Range b) {
  const bool same = a.is_point() && b.is(a.low);
  const bool apart = a.high < b.low || b.high < a.low;
  const bool known_shift = b.is_point() && b.low >= 0 && b.low < 32;
  switch (code) {
    case OpCode::kAdd: return hull({a.low + b.low, a.high + b.high});
    case OpCode::kSub: return hull({a.low - b.high, a.high - b.low});
    case OpCode::kMul:
      return hull({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
    case OpCode::kDiv:
    case OpCode::kRem: return division_range(code, a, b);
    case OpCode::kMin: return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case OpCode::kMax: return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case OpCode::kAnd:
    case OpCode::kOr:
    case OpCode::kXor: return bitwise_range(code, a, b);
    case OpCode::kShiftLeft: return known_shift ? hull({a.low << b.low, a.high << b.low}) : Range{};
    case OpCode::kShiftRight: return known_shift ? Range{a.low >> b.low, a.high >> b.low} : Range{};
    case OpCode::kEqual: return truth(same, apart);
    case OpCode::kNotEqual: return truth(apart, same);
    case OpCode::kLess: return truth(a.high < b.low, a.low >= b.high);
    case OpCode::kLessEqual: return truth(a.high <= b.low, a.low > b.high);
    default: return {};
  }
}

bool is_tracked(const Value& value) {
  return value.type == Type::kI32 || value.type == Type::kBool;
}

}  // namespace

Range range_of(const Op& op, std::span<const Range> operands, const Geometry& geometry) {
  if (!is_tracked(op.results[0])) return {};
  const Range anything = op.results[0].type == Type::kBool ? Range{0, 1} : Range{};
  if (!std::ranges::all_of(op.operands, is_tracked)) return anything;
  switch (op.code) {
    case OpCode::kConstant: return point(static_cast<int32_t>(op.attributes[0]));
    case OpCode::kThreadIndex: return {0, geometry.threads - 1};
    case OpCode::kBlockIndex: return {0, geometry.blocks.at(op.attributes[0]) - 1};
    case OpCode::kClusterRank: return {0, geometry.cluster - 1};
    case OpCode::kShuffleXor:
    case OpCode::kShuffleLane: return operands[0];
    case OpCode::kSelect:
      return hull({operands[1].low, operands[1].high, operands[2].low, operands[2].high});
    default:
      return operands.size() == 2 ? binary_range(op.code, operands[0], operands[1]) : anything;
  }
}

}  // namespace quark::ir
