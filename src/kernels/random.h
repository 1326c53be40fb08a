// Random numbers that a host and a kernel agree on.
#pragma once

#include <array>
#include <numbers>

#include "kernels/language.h"

namespace quark::kernels {

inline uint32_t mul_high(uint32_t a, uint32_t b) {
  return static_cast<uint32_t>(uint64_t{a} * b >> 32);
}

/// Philox4x32-10, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (2011). `Word`
/// is a host's or a kernel's.
template <class Word>
std::array<Word, 4> philox(std::array<Word, 4> counter, Word key_low, Word key_high) {
  constexpr uint32_t kFirst = 0xD2511F53;
  constexpr uint32_t kSecond = 0xCD9E8D57;
  for (int round = 0; round < 10; ++round) {
    counter = {mul_high(counter[2], kSecond) ^ counter[1] ^ key_low, counter[2] * kSecond,
               mul_high(counter[0], kFirst) ^ counter[3] ^ key_high, counter[0] * kFirst};
    key_low = key_low + 0x9E3779B9U;
    key_high = key_high + 0xBB67AE85U;
  }
  return counter;
}

/// Near 1 the hardware's logarithm has only an absolute accuracy, which a square root or
/// another logarithm would magnify.
inline F32 minus_ln(F32 unit) {
  const F32 gap = 1 - unit;
  const F32 series = gap * fma(gap, fma(gap, fma(gap, 1.0 / 4, 1.0 / 3), 1.0 / 2), 1);
  return select(gap < 1.0 / 32, series, log2(unit) * -std::numbers::ln2);
}

}  // namespace quark::kernels
