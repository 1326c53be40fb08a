#pragma once

#include <string>
#include <string_view>

namespace quark::ops {

/// The depth of one step of a main loop: 128 bytes of each row.
inline constexpr int kStepDepth = 64;

/// What choosing a configuration needs to know of a product [rows, depth] x [columns, depth]^T.
struct ProductProblem {
  std::string_view op;
  int rows = 0;
  int columns = 0;
  int depth = 0;
  int epilogue_columns = 0;

  /// As "gemm 512x2048x8192".
  std::string name() const {
    return std::string(op) + " " + std::to_string(rows) + "x" + std::to_string(columns) + "x" +
           std::to_string(depth);
  }
};

}  // namespace quark::ops
