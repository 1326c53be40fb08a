#include "ops/host/int8.h"

#include <array>

#include "ops/host/rows.h"

namespace quark::ops::host {

using namespace kernels;

namespace {

constexpr size_t kBlock = kColumnsPerBlockScale;

using Block = std::array<float, kBlock>;

/// Six such rounds make the transform. They are all alike, so they vectorise.
void butterflies(const float* __restrict from, float* __restrict to) {
  for (size_t i = 0; i < kBlock / 2; ++i) {
    to[i] = from[2 * i] + from[2 * i + 1];
    to[i + kBlock / 2] = from[2 * i] - from[2 * i + 1];
  }
}

std::span<float> block_of(std::span<float> values, int64_t index) {
  return values.subspan(index * kBlock, std::min(kBlock, values.size() - index * kBlock));
}

/// Unlike `std::max`, it keeps a NaN.
float larger(float a, float b) { return std::isnan(a) || a > b ? a : b; }

}  // namespace

void rotate_blocks(std::span<float> values) {
  const std::span<float> whole = values.first(values.size() / kBlock * kBlock);
  for (size_t first = 0; first < whole.size(); first += kBlock) {
    Block other;
    for (int round = 0; round < 6; round += 2) {
      butterflies(&whole[first], other.data());
      butterflies(other.data(), &whole[first]);
    }
  }
  scale(whole, 1 / std::sqrt(static_cast<float>(kBlock)));
}

void scale_blocks(std::span<float> values, const Tensor& scales, int64_t row, int64_t column) {
  rotate_blocks(values);
  for (int64_t index = 0; index * kBlock < values.size(); ++index) {
    const std::span<float> block = block_of(values, index);
    float unit = kSmallestScale;
    for (const float value : block) unit = larger(unit, std::abs(value) / kLargestI8);
    square_sum_at(scales, row, column / kColumnsPerBlockScale + index) = unit;
    scale(block, 1 / unit);
  }
}

void requantize(std::span<float> values, const Tensor& scales, int64_t row) {
  float largest = 0;
  for (int64_t index = 0; index < scales.extent(1); ++index)
    largest = larger(largest, square_sum_at(scales, row, index));
  for (int64_t index = 0; index < scales.extent(1); ++index) {
    const float ratio =
        std::rint(square_sum_at(scales, row, index) / largest * kRatioSteps) / kRatioSteps;
    for (float& value : block_of(values, index)) value = std::floor(value * ratio + 0.5F) * largest;
  }
}

}  // namespace quark::ops::host
