// A norm between two ops needs no kernel of its own: the first writes each row's sums of squares,
// one for every so many columns, and the second adds them up.
//
// The sums of a warp's rows lie together, in the order of its lanes. A store that fills only part
// of a 32-byte sector costs many times more than one that fills it.
#pragma once

#include <cstdint>

#include "quark/core/shape.h"

namespace quark::kernels {

inline constexpr int kColumnsPerSquareSum = 32;
inline constexpr int kRowsPerSquareBlock = 16;

inline Shape square_sums_shape(int64_t rows, int64_t columns) {
  return {ceil_div(rows, kRowsPerSquareBlock), ceil_div(columns, kColumnsPerSquareSum),
          kRowsPerSquareBlock};
}

/// Where one of a row's `parts` sums lies. `Index` is a host's or a kernel's integer.
template <class Index>
Index square_sum_index(Index row, Index part, int parts) {
  constexpr int kHalf = kRowsPerSquareBlock / 2;
  return (row / kRowsPerSquareBlock * parts + part) * kRowsPerSquareBlock + row % kHalf * 2 +
         row / kHalf % 2;
}

}  // namespace quark::kernels
