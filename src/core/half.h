// The two 16-bit float formats, as bit patterns. Narrowing rounds to nearest, ties to even.
#pragma once

#include <bit>
#include <cstdint>

namespace quark {

constexpr float from_bf16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

constexpr uint16_t to_bf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const bool is_nan = (bits & 0x7FFFFFFF) > 0x7F800000;
  return static_cast<uint16_t>(is_nan ? 0x7FFF : (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16);
}

constexpr float round_to_bf16(float value) { return from_bf16(to_bf16(value)); }

constexpr float from_f16(uint16_t bits) {
  const uint32_t sign = uint32_t{bits & 0x8000U} << 16;
  const uint32_t shifted = uint32_t{bits & 0x7FFFU} << 13;
  // The product moves the exponent from one bias to the other, for subnormals too.
  const uint32_t magnitude =
      (bits & 0x7C00) == 0x7C00 ? shifted | 0x7F800000
                                : std::bit_cast<uint32_t>(std::bit_cast<float>(shifted) * 0x1p112F);
  return std::bit_cast<float>(sign | magnitude);
}

constexpr uint16_t to_f16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t magnitude = bits & 0x7FFFFFFF;
  const float size = std::bit_cast<float>(magnitude);
  uint32_t half = 0x7C00;
  if (magnitude > 0x7F800000) {
    half = 0x7FFF;
  } else if (size < 0x1p-14F) {
    // Floats near 0.5 are spaced as f16's subnormals are, so the addition does the rounding.
    half = std::bit_cast<uint32_t>(size + 0.5F) - std::bit_cast<uint32_t>(0.5F);
  } else if (size < 0x1p16F) {
    half = (magnitude - (112U << 23) + 0xFFF + ((magnitude >> 13) & 1)) >> 13;
  }
  return static_cast<uint16_t>(((bits >> 16) & 0x8000) | half);
}

}  // namespace quark
