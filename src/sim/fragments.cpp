#include "sim/fragments.h"

#include <cstdint>

#include "sim/scalar.h"
#include "sim/widened.h"

namespace quark::sim {
namespace {

using Halves = LeftOperand::Halves;

template <auto kWiden>
void widen(Halves& halves, const Words& fragment) {
  const Words pairs = fragment;  // The copy shows the compiler that nothing overlaps.
  for (int lane = 0; lane < kWarpSize; ++lane) {
    halves[0][lane] = kWiden(static_cast<uint16_t>(pairs[lane]));
    halves[1][lane] = kWiden(static_cast<uint16_t>(pairs[lane] >> 16));
  }
}

template <auto kWiden>
void widen_left(std::array<Halves, 4>& left, const LeftFragments& fragments) {
  for (int i = 0; i < 4; ++i) widen<kWiden>(left[i], *fragments[i]);
}

/// One row of the product on the host. Its even columns come first, which makes it four lanes each
/// of two registers.
using Row [[gnu::vector_size(kFragmentRows * sizeof(float))]] = float;
constexpr std::array<int, kFragmentRows> kColumnsOfRow = {0, 2, 4, 6, 1, 3, 5, 7};

/// Reorders a fragment of the right side so that each pair of steps of k is one `Row`.
Words by_steps(const Words& fragment) {
  Words pairs;
#pragma GCC unroll 32
  for (int i = 0; i < kWarpSize; ++i) {
    pairs[i] = fragment[kColumnsOfRow[i % kFragmentRows] * kPairsPerRow + i / kFragmentRows];
  }
  return pairs;
}

void add_row(const Row& product, int row, Words& even, Words& odd) {
  using Quad [[gnu::vector_size(kPairsPerRow * sizeof(float))]] = float;
  const auto add = [&](Words& sums, Quad addend) {
    Quad sum;
    std::memcpy(&sum, &sums[row * kPairsPerRow], sizeof(Quad));
    sum += addend;
    std::memcpy(&sums[row * kPairsPerRow], &sum, sizeof(Quad));
  };
  add(even, __builtin_shufflevector(product, product, 0, 1, 2, 3));
  add(odd, __builtin_shufflevector(product, product, 4, 5, 6, 7));
}

template <auto kWiden>
void add_product(const std::array<Halves, 4>& left, const RightFragments& fragments,
                 const Sums& sums) {
  std::array<Halves, 2> right;
  for (int i = 0; i < 2; ++i) widen<kWiden>(right[i], by_steps(*fragments[i]));

  for (int lower = 0; lower < 2; ++lower) {
    Row product[kFragmentRows] = {};  // A template argument would lose the vector attribute.
#pragma GCC unroll 16
    for (int k = 0; k < 16; ++k) {
      const int pair = k % 8 / 2;
      const Lanes<float>& a = left[k / 8 * 2 + lower][k % 2];
      Row b;
      std::memcpy(&b, &right[k / 8][k % 2][pair * kFragmentRows], sizeof(Row));
#pragma GCC unroll 8
      for (int r = 0; r < kFragmentRows; ++r) product[r] += a[r * kPairsPerRow + pair] * b;
    }
    Words& even = *sums[2 * lower];
    Words& odd = *sums[2 * lower + 1];
#pragma GCC unroll 8
    for (int r = 0; r < kFragmentRows; ++r) add_row(product[r], r, even, odd);
  }
}

}  // namespace

void transpose(Words& fragment) {
  // Interleaving the upper rows with the lower ones rotates an element's 6-bit index by one.
  using Line [[gnu::vector_size(kFragmentRowBytes)]] = uint16_t;
  Line rows[kFragmentRows];
  std::memcpy(&rows, &fragment, sizeof(rows));
#pragma GCC unroll 3
  for (int round = 0; round < 3; ++round) {
    Line next[kFragmentRows];
#pragma GCC unroll 4
    for (int r = 0; r < 4; ++r) {
      next[2 * r] = __builtin_shufflevector(rows[r], rows[r + 4], 0, 8, 1, 9, 2, 10, 3, 11);
      next[2 * r + 1] = __builtin_shufflevector(rows[r], rows[r + 4], 4, 12, 5, 13, 6, 14, 7, 15);
    }
    std::memcpy(&rows, &next, sizeof(rows));
  }
  std::memcpy(&fragment, &rows, sizeof(rows));
}

LeftOperand::LeftOperand(const LeftFragments& fragments, bool is_f16) : is_f16_(is_f16) {
  const auto fill =
      is_f16 ? widened<widen_left<scalar::widen_f16>>() : widened<widen_left<from_bf16>>();
  fill(values_, fragments);
}

void LeftOperand::multiply_add(const RightFragments& right, const Sums& sums) const {
  const auto add =
      is_f16_ ? widened<add_product<scalar::widen_f16>>() : widened<add_product<from_bf16>>();
  add(values_, right, sums);
}

}  // namespace quark::sim
