#pragma once

#include <functional>

#include "kernels/language.h"

namespace quark::kernels {

/// In a gated GEMM, runs of so many columns from the weight's first half alternate with the same
/// of its second half, so that an epilogue has both in one thread.
inline constexpr int kGluRun = 32;

/// Which rows of the weight become a GEMM's columns. By default all do, in order.
struct WeightRows {
  /// For a stack of matrices: how many rows each has, and which of them meets a tile's first row.
  int count = 0;
  std::function<I32(I32 row)> matrix_of;
  bool is_glu = false;

  int columns(int all_rows) const {
    return is_glu ? 2 * round_up(count / 2, kGluRun) : count > 0 ? count : all_rows;
  }

  /// The columns that pad a matrix get some other row, or one past the end.
  I32 row_for(I32 tile_row, I32 column) const {
    const I32 first = matrix_of ? matrix_of(tile_row) * count : 0;
    if (!is_glu) return first + column;
    return first + column / kGluRun % 2 * (count / 2) + column / (2 * kGluRun) * kGluRun +
           column % kGluRun;
  }
};

}  // namespace quark::kernels
