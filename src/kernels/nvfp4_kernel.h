// NVFP4's two small formats by bit operations alone, as most cards have no conversions for them.
// Both rest on one fact: shifted into place in a wider float, a small float's bits have the same
// value but for the exponent's bias, subnormals included.
#pragma once

#include "kernels/nvfp4.h"
#include "kernels/rows/elements.h"

namespace quark::kernels::nvfp4 {

inline constexpr uint32_t kNanScale = 0x7F;

/// Of a block's scale, which has no sign. `factor` is at most 2^119.
inline F32 from_scale_bits(U32 bits, float factor = 1) {
  return select((bits & 0x7F) == kNanScale, kNan,
                bitcast<F32>((bits & 0x7F) << 20) * 0x1p120F * factor);
}

inline U32 to_scale_bits(F32 scale) {
  const auto wide = bitcast<U32>(min(scale, 448) * 0x1p-120F);
  return (wide + 0x7FFFF + (wide >> 20 & 1)) >> 20;
}

/// Of the lowest nibble.
inline F32 from_code(U32 bits) {
  return bitcast<F32>((bits & 7) << 22 | (bits & 8) << 28) * 0x1p126F;
}

/// A code's number is concave in its magnitude, so it is the least of a few lines. Floats near 2^23
/// are whole, so adding that rounds it.
inline U32 to_code(F32 value) {
  constexpr float kWhole = 0x1p23F;
  const F32 size = abs(value);
  const F32 number =
      min(min(size * 2 + kWhole, size + (kWhole + 2)), min(size * 0.5 + (kWhole + 4), kWhole + 7));
  return (bitcast<U32>(number) & 7) | select(value < 0, U32(8), 0);
}

}  // namespace quark::kernels::nvfp4
