// What the host forms of ops on rows are written with.
#pragma once

#include <algorithm>
#include <numeric>
#include <valarray>
#include <vector>

#include "core/parallel.h"
#include "ops/host/rows.h"

namespace quark::ops::host {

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

/// What an RMS norm multiplies by. Squares that overflow give NaN, since zeros would look right.
inline float inverse_rms(const Row& values, float epsilon) {
  const float mean_square = mean_of(values * values);
  return std::isfinite(mean_square) ? 1 / std::sqrt(mean_square + epsilon) : NAN;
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
  const int64_t in_task = ceil_div(int64_t{1} << 14, matrix.extent(1));
  parallel_for(ceil_div(rows, in_task), [&](int64_t task) {
    for (int64_t row = task * in_task; row < std::min(rows, (task + 1) * in_task); ++row) body(row);
  });
}

}  // namespace quark::ops::host
