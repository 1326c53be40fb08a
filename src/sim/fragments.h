// The arithmetic that `mma.sync` and wgmma share. Both are made of 8 x 8 matrices of 16-bit values,
// each in one register: lane 4 r + p holds the pair p of row r. So a register's bytes are simply
// the matrix, row by row.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "sim/lanes.h"

namespace quark::sim {

inline constexpr int kFragmentRows = 8;
inline constexpr int kFragmentRowBytes = 16;
inline constexpr int kPairsPerRow = 4;

/// `row(r)` gives the 16 bytes of row r.
template <class Row>
Words load_fragment(const Row& row, bool transposed) {
  using Matrix = std::array<std::array<uint16_t, kFragmentRows>, kFragmentRows>;
  Matrix rows;
  for (int r = 0; r < kFragmentRows; ++r) std::memcpy(&rows[r], row(r), kFragmentRowBytes);
  if (!transposed) return std::bit_cast<Words>(rows);
  Matrix columns;
  for (int r = 0; r < kFragmentRows; ++r) {
    for (int c = 0; c < kFragmentRows; ++c) columns[c][r] = rows[r][c];
  }
  return std::bit_cast<Words>(columns);
}

/// The low and the high halves of a register, as floats.
using Halves = std::array<Lanes<float>, 2>;

template <auto kWiden>
void widen(Halves& halves, const Words& pairs) {
  for (int lane = 0; lane < kWarpSize; ++lane) {
    halves[0][lane] = kWiden(static_cast<uint16_t>(pairs[lane]));
    halves[1][lane] = kWiden(static_cast<uint16_t>(pairs[lane] >> 16));
  }
}

/// The 16 x 16 left side of a product.
template <auto kWiden>
class LeftOperand {
 public:
  /// Fragment i has the rows from 8 (i % 2) on, and the steps of k from 8 (i / 2) on.
  explicit LeftOperand(const std::array<Words, 4>& fragments) {
    for (int i = 0; i < 4; ++i) widen<kWiden>(a_[i], fragments[i]);
  }

  /// Adds the product with a 16 x 8 right side. Row n of `fragments[i]` is its column n, from step
  /// 8 i on. Lane 4 r + p of `sums[i]` is row r + 8 (i / 2), column 2 p + i % 2.
  void multiply_add(const std::array<Words, 2>& fragments, std::array<Words, 4>& sums) const {
    // A host vector is one row, with its even columns first: four lanes each of two registers.
    using Row [[gnu::vector_size(kFragmentRows * sizeof(float))]] = float;
    constexpr std::array<int, kFragmentRows> kColumns = {0, 2, 4, 6, 1, 3, 5, 7};
    constexpr size_t kHalfRow = sizeof(Row) / 2;

    std::array<Halves, 2> b;
    for (int step = 0; step < 2; ++step) {
      Words by_pair;
#pragma GCC unroll 32
      for (int i = 0; i < kWarpSize; ++i) {
        by_pair[i] =
            fragments[step][kColumns[i % kFragmentRows] * kPairsPerRow + i / kFragmentRows];
      }
      widen<kWiden>(b[step], by_pair);
    }

    for (int lower = 0; lower < 2; ++lower) {
      Row products[kFragmentRows] = {};  // A template argument would lose the vector attribute.
      for (int k = 0; k < 16; ++k) {
        const int step = k / 8;
        const int pair = k % 8 / 2;
        const Lanes<float>& a = a_[2 * step + lower][k % 2];
        Row right;
        std::memcpy(&right, &b[step][k % 2][pair * kFragmentRows], sizeof(Row));
#pragma GCC unroll 8
        for (int r = 0; r < kFragmentRows; ++r) products[r] += a[r * kPairsPerRow + pair] * right;
      }
      Halves columns;
#pragma GCC unroll 8
      for (int r = 0; r < kFragmentRows; ++r) {
        const auto* const row = reinterpret_cast<const std::byte*>(&products[r]);
        std::memcpy(&columns[0][r * kPairsPerRow], row, kHalfRow);
        std::memcpy(&columns[1][r * kPairsPerRow], row + kHalfRow, kHalfRow);
      }
      for (int odd = 0; odd < 2; ++odd) {
        Words& sum = sums[2 * lower + odd];
        for (int lane = 0; lane < kWarpSize; ++lane) {
          sum[lane] = std::bit_cast<uint32_t>(std::bit_cast<float>(sum[lane]) + columns[odd][lane]);
        }
      }
    }
  }

 private:
  std::array<Halves, 4> a_;
};

}  // namespace quark::sim
