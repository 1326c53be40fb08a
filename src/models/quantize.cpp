#include "models/quantize.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/fp8.h"
#include "models/host_math.h"
#include "ops/host/rows.h"

namespace quark {
namespace {

/// Stands in for the size of what is all zeros, whose scale is arbitrary.
constexpr float kTiny = 0x1p-60F;

template <class Visit>
void for_each_row(const Tensor& matrix, std::span<const float> factors, const Visit& visit) {
  std::vector<float> values(matrix.extent(1));
  for (int64_t row = 0; row < matrix.extent(0); ++row) {
    ops::host::load(values, matrix, row);
    if (!factors.empty()) ops::host::multiply(values, factors.data());
    visit(row, std::span(values));
  }
}

/// Magnitudes order as their bits do, and integers let the loop vectorise.
float peak_of(std::span<const float> values) {
  int32_t peak = std::bit_cast<int32_t>(kTiny);
  for (const float value : values)
    peak = std::max(peak, std::bit_cast<int32_t>(value) & 0x7FFFFFFF);
  return std::bit_cast<float>(peak);
}

}  // namespace

QuantizedRows quantize_rows(const Tensor& matrix, std::span<const float> factors, DType dtype) {
  const float peak = dtype == DType::kE4m3 ? kLargestE4m3
                     : dtype == DType::kI8 ? kernels::kLargestI8
                                           : 1;
  QuantizedRows result{.matrix = Tensor::empty(host_device(), dtype, matrix.shape())};
  for_each_row(matrix, factors, [&](int64_t row, std::span<float> values) {
    result.scales.push_back(peak_of(values) / peak);
    ops::host::scale(values, 1 / result.scales.back());
    ops::host::store(values, result.matrix, row);
  });
  return result;
}

Tensor scale_columns(const Tensor& matrix, std::span<const float> factors) {
  Tensor scaled = Tensor::empty(host_device(), DType::kF32, matrix.shape());
  for_each_row(matrix, factors, [&](int64_t row, std::span<float> values) {
    ops::host::store(values, scaled, row);
  });
  return scaled;
}

std::vector<float> row_norms(const Tensor& matrix, std::span<const float> factors) {
  std::vector<float> norms;
  for_each_row(matrix, factors, [&](int64_t, std::span<float> values) {
    norms.push_back(std::sqrt(ops::host::sum_of_squares(values)));
  });
  return norms;
}

std::vector<float> column_peaks(const Tensor& table) {
  std::vector<float> peaks(table.extent(1), kTiny);
  const std::span<const float> values = values_of(table);
  for (size_t i = 0; i < values.size(); ++i) {
    float& peak = peaks[i % peaks.size()];
    peak = std::max(peak, std::abs(values[i]));
  }
  return peaks;
}

float unit_for(float bound) {
  return std::exp2(std::ceil(std::log2(std::max(bound, kTiny) * kRoundingHeadroom / kLargestE4m3)));
}

}  // namespace quark
