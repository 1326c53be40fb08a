#pragma once

#include <string>
#include <string_view>

#include "runtime/stream.h"

namespace quark::ops {

/// What one step of a main loop takes of each row.
inline constexpr int kStepBytes = 128;

/// How a problem's name tells its arithmetic from the usual.
constexpr std::string_view label_of(DType operands, bool half_sums) {
  if (operands == DType::kI8) return half_sums ? " int8 f16" : " int8";
  if (operands == DType::kE4m3) return " fp8";
  return half_sums ? " f16" : "";
}

/// What choosing a configuration needs to know of a product [rows, depth] x [columns, depth]^T.
struct ProductProblem {
  std::string_view op;
  int rows = 0;
  int columns = 0;
  int depth = 0;
  int epilogue_columns = 0;
  DType dtype = DType::kBf16;
  bool half_sums = false;
  bool fast_accum = false;
  bool streams_weights = true;  // If they are few and stay in the cache, sharing them only costs.
  bool gathers = false;  // Whether each of its left rows needs its own position, as a patch does.
  /// Products in each step, on one left box, each `tap_rows` further down it: a window's column.
  int taps = 1;
  int tap_rows = 0;
  int group_rows = 0;  // If its rows are gathered by a table of groups, a tile must be one group.

  int steps() const { return ceil_div(depth / taps, kStepBytes / size_of(dtype)); }

  /// Whether sums of fp8 leave the tensor cores after each step.
  bool promotes() const { return dtype == DType::kE4m3 && !fast_accum; }
  /// Whether short runs of the depth are summed apart, and then added in f32.
  bool has_runs() const { return half_sums || dtype == DType::kI8 || promotes(); }

  /// As "gemm 512x2048x8192".
  std::string name() const {
    return std::string(op) + " " + std::to_string(rows) + "x" + std::to_string(columns) + "x" +
           std::to_string(depth) + std::string(label_of(dtype, half_sums)) +
           (promotes() ? " promoted" : "");
  }

  Summary summary(double bytes) const {
    return {name(),
            {2.0 * rows * columns * depth, bytes,
             dtype == DType::kF16 && !half_sums ? DType::kBf16 : dtype}};
  }
};

}  // namespace quark::ops
