// What the kernel language's types are made of. Kernels need not name any of it.
#pragma once

#include <cstdint>

namespace quark::ir {

class Extent;

/// What one thread holds in one register. Wider data is several values.
enum class Type : uint8_t {
  kBool,
  kU8,
  kI8,
  kI32,
  kU32,
  kE4m3,
  kF16,
  kBf16,
  kF32,
  kF16x2,   // The element at the lower address is in the low half.
  kBf16x2,  // Likewise.
  kE4m3x4,  // Likewise, from the low byte up.
  kI8x4,    // Likewise.
  kE5m2x4,  // Only made from bits, and only multiplied.
  kGlobalPtr,
  kSharedPtr,  // Into the block's own shared memory.
  kTensorMap,
};

/// Defined once, by an op or as a region's argument, and visible in the rest of that region.
struct Value {
  int id = -1;
  Type type = Type::kBool;

  bool operator==(const Value&) const = default;
};

}  // namespace quark::ir
