// Reading and writing the rows of matrices in host memory.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <span>
#include <valarray>
#include <vector>

#include "core/check.h"
#include "core/convert.h"
#include "core/parallel.h"
#include "kernels/row_parts.h"
#include "ops/activation.h"
#include "ops/host/simd.h"
#include "quark/runtime/tensor.h"

namespace quark::ops::host {

inline std::byte* address_of(const Tensor& matrix, int64_t row, int64_t column = 0) {
  return matrix.address() + (row * matrix.strides()[0] + column) * size_of(matrix.dtype());
}

inline float* floats_at(const Tensor& matrix, int64_t row, int64_t column = 0) {
  return matrix.data<float>() + row * matrix.strides()[0] + column;
}

/// In an operand shaped [G, N], the values for one of `rows` rows.
inline const float* group_at(const Tensor& groups, int64_t row, int64_t rows, int64_t column = 0) {
  const int64_t count = groups.shape()[0];
  return floats_at(groups, count == 1 ? 0 : row * count / rows, column);
}

inline void load(std::span<float> values, const Tensor& matrix, int64_t row, int64_t column = 0) {
  convert_elements(address_of(matrix, row, column), matrix.dtype(), values.data(), DType::kF32,
                   std::ssize(values));
}

inline void store(std::span<const float> values, const Tensor& matrix, int64_t row,
                  int64_t column = 0) {
  convert_elements(values.data(), DType::kF32, address_of(matrix, row, column), matrix.dtype(),
                   std::ssize(values));
}

inline float& square_sum_at(const Tensor& sums, int64_t row, int64_t part) {
  return sums
      .data<float>()[kernels::square_sum_index(row, part, static_cast<int>(sums.shape()[1]))];
}

/// For the values of a row from `column` on.
inline void store_square_sums(std::span<const float> values, const Tensor& sums, int64_t row,
                              int64_t column) {
  for (int64_t first = 0; first < std::ssize(values); first += kernels::kColumnsPerSquareSum) {
    const int64_t count =
        std::min<int64_t>(kernels::kColumnsPerSquareSum, std::ssize(values) - first);
    square_sum_at(sums, row, (column + first) / kernels::kColumnsPerSquareSum) =
        sum_of_squares(values.subspan(first, count));
  }
}

inline float total_of_squares(const Tensor& sums, int64_t row) {
  float total = 0;
  for (int64_t part = 0; part < sums.shape()[1]; ++part) total += square_sum_at(sums, row, part);
  return total;
}

/// What an RMS norm multiplies `count` elements by. An overflow gives NaN, and not zeros.
inline float rms_factor(float square_sum, int64_t count, float epsilon = kRmsEpsilon) {
  if (!std::isfinite(square_sum)) return NAN;
  return 1 / std::sqrt(square_sum / static_cast<float>(count) + epsilon);
}

// The plainer host forms take whole rows.
using Row = std::valarray<float>;

/// What a [G, N] operand has for one of `rows` rows.
inline Row row_of(const Tensor& operand, int64_t row, int64_t rows) {
  Row values(operand.extent(1));
  load({&values[0], values.size()}, operand, row / (rows / operand.extent(0)));
  return values;
}

/// Repeats a lone value.
inline Row stretched(const Row& values, size_t size) {
  return values.size() == size ? values : Row(values[0], size);
}

inline void store_row(const Row& values, const Tensor& matrix, int64_t row) {
  store({&values[0], values.size()}, matrix, row);
}

template <class T>
T& element_of(const Tensor& vector, int64_t index) {
  return vector.data<T>()[index * vector.stride(0)];
}

inline float sum_of(const Row& values) {
  return static_cast<float>(std::accumulate(std::begin(values), std::end(values), 0.0));
}

inline float mean_of(const Row& values) {
  return sum_of(values) / static_cast<float>(values.size());
}

inline float inverse_rms(const Row& values, float epsilon) {
  return rms_factor(mean_of(values * values), 1, epsilon);
}

inline void activate(Row& values, Activation activation) {
  activate(std::span(&values[0], values.size()), activation);
}

inline void divide_by(const Tensor& optional_scale, Row& values) {
  if (optional_scale) values /= *optional_scale.data<float>();
}

class ColumnSums {
 public:
  explicit ColumnSums(int64_t columns) : sums_(columns) {}

  void add(const Row& terms) {
    for (size_t i = 0; i < sums_.size(); ++i) sums_[i] += terms[i];
  }
  void store(const Tensor& one_row) const {
    host::store(std::vector<float>(sums_.begin(), sums_.end()), one_row, 0);
  }

 private:
  std::vector<double> sums_;
};

template <class Body>
void for_each_row(const Tensor& matrix, const Body& body) {
  const int64_t rows = matrix.extent(0);
  require(matrix.extent(1) > 0, "rows must have columns, but got {}", to_string(matrix));
  const int64_t in_task = ceil_div(int64_t{1} << 14, matrix.extent(1));
  parallel_for(ceil_div(rows, in_task), [&](int64_t task) {
    for (int64_t row = task * in_task; row < std::min(rows, (task + 1) * in_task); ++row) body(row);
  });
}

}  // namespace quark::ops::host
