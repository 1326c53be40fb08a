// Numbers that one op leaves for the next, one for each part of a row.
//
// *Square sums* spare a norm between two ops a kernel of its own: the first op writes each row's
// sums of squares, and the second adds them up.
//
// An activation in i8 has *block scales*, in bf16, since an epilogue sees a whole block of 64
// columns but not a whole row. Each whole block is first *rotated*: multiplied by Sylvester's
// Hadamard matrix over 8, which spreads an outlier across it. A weight that is rotated too undoes
// that. The scale is then the block's largest magnitude over 127, or NaN if anything in it is not
// finite.
//
// On a device its bytes hold each number plus 128, which saves the GEMM an instruction for each
// four.
//
// A GEMM *requantises* such an A to its row's largest scale, so that it can sum all of K in
// integers. It rounds each block's ratio to that scale to 128ths, and each product to the nearest
// integer, with ties going up.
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
inline constexpr float kByteOffset = 128;
inline constexpr float kRatioSteps = 128;
/// With more, a sum of products of i8 could overflow.
inline constexpr int64_t kMostI8Terms = (int64_t{1} << 17) - 1;
/// The scale of a row or a block of zeros.
inline constexpr float kSmallestScale = 0x1p-100F;

inline Shape block_scales_shape(int64_t rows, int64_t columns) {
  return {ceil_div(rows, kRowsPerSquareBlock), ceil_div(columns, kColumnsPerBlockScale),
          kRowsPerSquareBlock};
}

}  // namespace quark::kernels
