// The two 8-bit float formats, as bit patterns.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "core/half.h"

namespace quark {

/// e4m3 has no infinity. Its normal numbers go down to 2^-6, and the rest to 2^-9.
inline constexpr float kLargestE4m3 = 448;

constexpr float from_e4m3(uint8_t bits) {
  const uint32_t magnitude = bits & 0x7FU;
  uint32_t wide = (magnitude << 20) + (120U << 23);
  if (magnitude < 8) wide = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-9F);
  if (magnitude == 0x7F) wide = 0x7FFF0000;
  return std::bit_cast<float>(wide | uint32_t{bits & 0x80U} << 24);
}

/// Rounds to nearest, ties to even, and saturates. It has no branches, so loops vectorise.
constexpr uint8_t to_e4m3(float value) {
  constexpr auto kLargest = std::bit_cast<int32_t>(kLargestE4m3);
  const auto bits = std::bit_cast<int32_t>(value);
  const int32_t magnitude = std::min(bits & 0x7FFFFFFF, kLargest);
  const int32_t normal = (magnitude - (120 << 23) + 0x7FFFF + ((magnitude >> 20) & 1)) >> 20;
  // Floats near 2^14 are spaced as e4m3's subnormals are, so the addition does the rounding.
  const int32_t subnormal = std::bit_cast<int32_t>(std::bit_cast<float>(magnitude) + 0x1p14F) -
                            std::bit_cast<int32_t>(0x1p14F);
  const int32_t is_subnormal = (magnitude - std::bit_cast<int32_t>(0x1p-6F)) >> 31;
  const int32_t is_nan = (0x7F800000 - (bits & 0x7FFFFFFF)) >> 31;
  return static_cast<uint8_t>((subnormal & is_subnormal) | (normal & ~is_subnormal) |
                              (is_nan & 0x7F) | ((bits >> 24) & 0x80));
}

/// e5m2 is the upper half of an f16.
constexpr float from_e5m2(uint8_t bits) { return from_f16(static_cast<uint16_t>(bits << 8)); }

}  // namespace quark
