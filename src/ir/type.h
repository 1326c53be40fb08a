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
  kF16,
  kBf16,
  kF32,
  kF16x2,   // The element at the lower address is in the low half.
  kBf16x2,  // Likewise.
  kGlobalPtr,
  kSharedPtr,  // Into the block's own shared memory.
  kTensorMap,
};
inline constexpr int kTypeCount = static_cast<int>(Type::kTensorMap) + 1;

std::string_view name_of(Type type);

/// Bytes in memory, or 0 for a type that cannot be stored.
int size_of(Type type);

}  // namespace quark::ir
