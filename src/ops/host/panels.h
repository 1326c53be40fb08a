#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "ops/host/simd.h"
#include "quark/core/dtype.h"

namespace quark::ops::host {

/// The B operand [K, columns] of a GEMM, as f32 in the order that the vector kernel
/// reads. It keeps its memory between uses, so weights can be widened a block at a time.
class Panels {
 public:
  /// The contents are undefined until they are set.
  void resize(int64_t size_k, int64_t columns);

  void set(Rows<const float> b);
  /// Sets `count` rows of B, from `first` on, to the transpose of a [columns, count] matrix of any
  /// float type, whose rows are `stride` elements apart. It need not be aligned.
  void set_transposed(int64_t first, int64_t count, const std::byte* from, DType dtype,
                      int64_t stride);

  /// c[rows, columns] += a[rows, size_k] B
  void multiply_into(Rows<float> c, Rows<const float> a, int64_t rows) const;

 private:
  /// Where the panel that begins with `column` lies in `storage_`.
  int64_t panel_start(int64_t column) const { return aligned_start_ + column * size_k_; }

  std::vector<float> storage_;
  int64_t aligned_start_ = 0;
  int64_t size_k_ = 0;
  int64_t columns_ = 0;
  int64_t width_ = 0;
};

}  // namespace quark::ops::host
