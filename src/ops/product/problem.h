#pragma once

#include <string>
#include <string_view>

#include "runtime/stream.h"

namespace quark::ops {

/// What one step of a main loop takes of each row.
inline constexpr int kStepBytes = 128;

/// What choosing a configuration needs to know of a product [rows, depth] x [columns, depth]^T.
struct ProductProblem {
  std::string_view op;
  int rows = 0;
  int columns = 0;
  int depth = 0;
  int epilogue_columns = 0;
  bool fp8 = false;
  bool streams_weights = true;  // If they are few and stay in the cache, sharing them only costs.
  /// Products in each step, on one left box, each `tap_rows` further down it: a window's column.
  int taps = 1;
  int tap_rows = 0;

  int steps() const { return ceil_div(depth / taps, fp8 ? kStepBytes : kStepBytes / 2); }

  /// As "gemm 512x2048x8192".
  std::string name() const {
    return std::string(op) + " " + std::to_string(rows) + "x" + std::to_string(columns) + "x" +
           std::to_string(depth) + (fp8 ? " fp8" : "");
  }

  Summary summary(double bytes) const {
    return {name(), {2.0 * rows * columns * depth, bytes, fp8}};
  }
};

}  // namespace quark::ops
