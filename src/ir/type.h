#pragma once

#include <cstdint>
#include <string_view>

namespace quark::ir {

/// What one thread holds in one register. Wider data is several values.
enum class Type : uint8_t {
  kBool,
  kU8,
  kI32,
  kU32,
  kE4m3,
  kF16,
  kBf16,
  kF32,
  kF16x2,   // The element at the lower address is in the low half.
  kBf16x2,  // Likewise.
  kE4m3x4,  // Likewise, from the low byte up.
  kE5m2x4,  // Only made from bits, and only multiplied.
  kGlobalPtr,
  kSharedPtr,  // Into the block's own shared memory.
  kTensorMap,
};
inline constexpr int kTypeCount = static_cast<int>(Type::kTensorMap) + 1;

std::string_view name_of(Type type);

/// Bytes in memory, or 0 for a type that cannot be stored.
int size_of(Type type);

constexpr bool is_fp8(Type type) {
  return type == Type::kE4m3 || type == Type::kE4m3x4 || type == Type::kE5m2x4;
}

/// How many numbers a register of this type holds.
constexpr int elements_of(Type type) {
  if (type == Type::kE4m3x4 || type == Type::kE5m2x4) return 4;
  return type == Type::kF16x2 || type == Type::kBf16x2 ? 2 : 1;
}

}  // namespace quark::ir
