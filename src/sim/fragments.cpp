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

// With gcc's own vectors, the product is three times as fast.
#ifdef __GNUC__
using Row [[gnu::vector_size(kFragmentRows * sizeof(float))]] = float;
void add_multiple(Row& sum, float factor, const Row& row) { sum += factor * row; }
#else
using Row = std::array<float, kFragmentRows>;
void add_multiple(Row& sum, float factor, const Row& row) {
  for (int n = 0; n < kFragmentRows; ++n) sum[n] += factor * row[n];
}
#endif

/// A row of the product has its even columns first, which makes it four lanes each of two
/// registers.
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

void add_half_row(const Row& row, int first, uint32_t* sums) {
  std::array<float, kPairsPerRow> values;
  std::memcpy(&values, sums, sizeof(values));
#pragma GCC unroll 4
  for (int i = 0; i < kPairsPerRow; ++i) values[i] += row[first + i];
  std::memcpy(sums, &values, sizeof(values));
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
      for (int r = 0; r < kFragmentRows; ++r)
        add_multiple(product[r], a[r * kPairsPerRow + pair], b);
    }
#pragma GCC unroll 8
    for (int r = 0; r < kFragmentRows; ++r) {
      add_half_row(product[r], 0, &(*sums[2 * lower])[r * kPairsPerRow]);
      add_half_row(product[r], kPairsPerRow, &(*sums[2 * lower + 1])[r * kPairsPerRow]);
    }
  }
}

void add_integer_product(const LeftFragments& left, const RightFragments& right, const Sums& sums) {
  using Bytes = std::array<std::array<int8_t, kFragmentRowBytes>, kFragmentRows>;
  for (int fragment = 0; fragment < 4; ++fragment) {
    const auto a = std::bit_cast<Bytes>(*left[fragment]);
    const auto b = std::bit_cast<Bytes>(*right[fragment / 2]);
    for (int r = 0; r < kFragmentRows; ++r) {
      for (int n = 0; n < kFragmentRows; ++n) {
        int32_t product = 0;
        for (int k = 0; k < kFragmentRowBytes; ++k) product += a[r][k] * b[n][k];
        (*sums[fragment % 2 * 2 + n % 2])[r * kPairsPerRow + n / 2] += product;
      }
    }
  }
}

}  // namespace

void add_to_halves(const std::array<Words*, 2>& pairs,
                   const std::function<void(const Sums&)>& add) {
  std::array<Words, 4> wide;
  for (int i = 0; i < 4; ++i) {
    for (int lane = 0; lane < kWarpSize; ++lane) {
      const auto half = static_cast<uint16_t>((*pairs[i / 2])[lane] >> (i % 2 * 16));
      wide[i][lane] = std::bit_cast<uint32_t>(scalar::widen_f16(half));
    }
  }
  add({wide.data(), &wide[1], &wide[2], &wide[3]});
  for (int i = 0; i < 2; ++i) {
    for (int lane = 0; lane < kWarpSize; ++lane) {
      (*pairs[i])[lane] = scalar::pack<to_f16>(std::bit_cast<float>(wide[2 * i][lane]),
                                               std::bit_cast<float>(wide[2 * i + 1][lane]));
    }
  }
}

void transpose(Words& fragment) {
  // Interleaving the upper rows with the lower ones rotates an element's 6-bit index by one.
  using Values = std::array<uint16_t, kFragmentRows * kFragmentRows>;
  const auto interleave = [](const Values& values) {
    constexpr int kHalf = std::tuple_size_v<Values> / 2;
    Values mixed;
#pragma GCC unroll 4
    for (int i = 0; i < kHalf; ++i) {
      mixed[2 * i] = values[i];
      mixed[2 * i + 1] = values[kHalf + i];
    }
    return mixed;
  };
  fragment =
      std::bit_cast<Words>(interleave(interleave(interleave(std::bit_cast<Values>(fragment)))));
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

void IntegerLeftOperand::multiply_add(const RightFragments& right, const Sums& sums) const {
  widened<add_integer_product>()(fragments_, right, sums);
}

}  // namespace quark::sim
