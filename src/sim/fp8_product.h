// The arithmetic of an fp8 product. Fragments are as in fragments.h, with four numbers to a
// register.
#pragma once

#include "sim/fragments.h"

namespace quark::sim {

/// The 16 x 32 left side of a product. The right side is always e4m3.
class Fp8LeftOperand {
 public:
  static constexpr int kDepth = 32;
  /// A column for each step of k.
  using Columns = std::array<std::array<float, 2 * kFragmentRows>, kDepth>;

  Fp8LeftOperand(const LeftFragments& fragments, bool is_e5m2);

  /// Loses the low bits that the hardware loses, which matters to long sums.
  void multiply_add(const RightFragments& right, const Sums& sums) const;

 private:
  Columns columns_;
};

}  // namespace quark::sim
