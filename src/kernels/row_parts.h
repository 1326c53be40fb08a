// Numbers that one op leaves for the next, one for each part of a row.
//
// *Square sums* spare a norm between two ops a kernel of its own: the first op writes each row's
// sums of squares, and the second adds them up.
//
// An activation in i8 has *block scales*, in f32: each block's largest magnitude, over 127. An
// epilogue sees a whole block, and an outlier costs only its own block precision. That of a block
// with anything not finite is NaN.
//
// The numbers of a warp's rows lie together, in the order of its lanes. A store that fills only
// part of a 32-byte sector costs many times more than one that fills it.
#pragma once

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

inline constexpr int kColumnsPerBlockScale = 64;
inline constexpr float kLargestI8 = 127;
/// The scale of a row or a block of zeros.
inline constexpr float kSmallestScale = 0x1p-100F;

inline Shape block_scales_shape(int64_t rows, int64_t columns) {
  return {ceil_div(rows, kRowsPerSquareBlock), ceil_div(columns, kColumnsPerBlockScale),
          kRowsPerSquareBlock};
}

}  // namespace quark::kernels
