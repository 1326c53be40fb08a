#pragma once

#include <string_view>

#include "quark/ir/value.h"

namespace quark::ir {

inline constexpr int kTypeCount = static_cast<int>(Type::kTensorMap) + 1;

std::string_view name_of(Type type);

/// Bytes in memory, or 0 for a type that cannot be stored.
int size_of(Type type);

constexpr bool is_fp8(Type type) {
  return type == Type::kE4m3 || type == Type::kE4m3x4 || type == Type::kE5m2x4;
}

/// How many numbers a register of this type holds.
constexpr int elements_of(Type type) {
  if (type == Type::kE4m3x4 || type == Type::kE5m2x4 || type == Type::kI8x4) return 4;
  return type == Type::kF16x2 || type == Type::kBf16x2 ? 2 : 1;
}

}  // namespace quark::ir
