#pragma once

#include <functional>

#include "lang/matrix.h"

namespace quark::lang {

/// Where 16 bytes lie in global memory. Absent ones read as zeros.
struct Chunk {
  Pointer start;
  Bool is_present;
};

/// A matrix that may exist only as a rule, such as the patches under a convolution.
using Gather = std::function<Chunk(I32 row, I32 column)>;

inline Gather gather_from(const Matrix& matrix) {
  return [matrix](I32 row, I32 column) {
    return Chunk{matrix.start_of(row) + column, (row < matrix.rows) & (column < matrix.columns)};
  };
}

}  // namespace quark::lang
