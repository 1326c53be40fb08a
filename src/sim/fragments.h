// The arithmetic that `mma.sync` and wgmma share. Both work on fragments: 8 x 8 matrices of 16-bit
// values in one register, where lane 4 r + p holds the pair p of row r. So a register's bytes are
// simply the matrix, row by row.
#pragma once

#include <array>
#include <cstring>
#include <functional>

#include "sim/lanes.h"

namespace quark::sim {

inline constexpr int kFragmentRows = 8;
inline constexpr int kFragmentRowBytes = 16;
inline constexpr int kPairsPerRow = 4;

void transpose(Words& fragment);

/// `row(r)` gives the 16 bytes of row r.
template <class Row>
void load_fragment(Words& fragment, const Row& row, bool transposed) {
  for (int r = 0; r < kFragmentRows; ++r) {
    std::memcpy(&fragment[r * kPairsPerRow], row(r), kFragmentRowBytes);
  }
  if (transposed) transpose(fragment);
}

/// The 16 x 16 left side of a product. Fragment i has the rows from 8 (i % 2) on, and the steps of
/// k from 8 (i / 2) on.
using LeftFragments = std::array<const Words*, 4>;
/// The 16 x 8 right side. Row n of fragment i is its column n, from step 8 i on.
using RightFragments = std::array<const Words*, 2>;
/// The 16 x 8 sums. Lane 4 r + p of register i is row r + 8 (i / 2), column 2 p + i % 2.
using Sums = std::array<Words*, 4>;

/// Has `add` work on sums of f16, in two registers. It does so in f32, and they are rounded once.
void add_to_halves(const std::array<Words*, 2>& pairs, const std::function<void(const Sums&)>& add);

class LeftOperand {
 public:
  /// The low and the high halves of a register's pairs.
  using Halves = std::array<Lanes<float>, 2>;

  LeftOperand(const LeftFragments& fragments, bool is_f16);

  void multiply_add(const RightFragments& right, const Sums& sums) const;

 private:
  std::array<Halves, 4> values_;
  bool is_f16_;
};

/// Of i8, for sums of i32.
class IntegerLeftOperand {
 public:
  explicit IntegerLeftOperand(const LeftFragments& fragments) : fragments_(fragments) {}

  void multiply_add(const RightFragments& right, const Sums& sums) const;

 private:
  LeftFragments fragments_;
};

}  // namespace quark::sim
