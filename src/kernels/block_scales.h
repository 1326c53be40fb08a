// An activation in i8 has a scale for each row and block of columns: the block's largest magnitude,
// over 127. An epilogue sees a whole block, and an outlier costs only its own block precision. The
// scales are f32, and lie as square sums do. That of a block with anything not finite is NaN.
#pragma once

#include "kernels/square_sums.h"

namespace quark::kernels {

inline constexpr int kColumnsPerBlockScale = 64;
inline constexpr float kLargestI8 = 127;
/// The scale of a row or a block of zeros.
inline constexpr float kSmallestScale = 0x1p-100F;

inline Shape block_scales_shape(int64_t rows, int64_t columns) {
  return {ceil_div(rows, kRowsPerSquareBlock), ceil_div(columns, kColumnsPerBlockScale),
          kRowsPerSquareBlock};
}

}  // namespace quark::kernels
