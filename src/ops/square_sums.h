#pragma once

#include <cstdint>

#include "core/shape.h"

namespace quark::ops {

/// A norm between two ops needs no kernel of its own: the first writes each row's sums of squares,
/// one for every so many columns, and the second adds them up.
inline constexpr int kColumnsPerSquareSum = 32;

inline Shape square_sums_shape(int64_t rows, int64_t columns) {
  return {rows, ceil_div(columns, kColumnsPerSquareSum)};
}

}  // namespace quark::ops
