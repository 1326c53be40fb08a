#include "ops/host/product.h"

#include <algorithm>
#include <vector>

#include "core/parallel.h"
#include "ops/host/panels.h"
#include "ops/host/rows.h"

namespace quark::ops::host {

using namespace kernels;

namespace {

// A panel of this depth stays in the first cache, and a block of `a` in the second.
constexpr int64_t kBlockDepth = 256;
constexpr int64_t kBlockRows = 258;

struct Block {
  int64_t row;
  int64_t rows;
  int64_t column;
  int64_t columns;
};

Tensor with_block_scales(const Tensor& a, const Tensor& scales) {
  Tensor scaled = Tensor::empty(a.device(), DType::kF32, a.shape());
  for (int64_t row = 0; row < a.extent(0); ++row) {
    for (int64_t block = 0; block < scales.extent(1); ++block) {
      const int64_t column = block * kColumnsPerBlockScale;
      const std::span<float> values(floats_at(scaled, row, column),
                                    std::min<int64_t>(kColumnsPerBlockScale, a.extent(1) - column));
      load(values, a, row, column);
      scale(values, square_sum_at(scales, row, block));
    }
  }
  return scaled;
}

void multiply_block(const Tensor& a, const Tensor& weight, const Block& block, Rows<float> sums) {
  thread_local Panels panels;
  const int64_t depth = weight.extent(1);
  for (int64_t k = 0; k < depth; k += kBlockDepth) {
    const int64_t count = std::min(kBlockDepth, depth - k);
    panels.resize(count, block.columns);
    panels.set_transposed(0, count, address_of(weight, block.column, k), weight.dtype(),
                          weight.stride(0));
    panels.multiply_into(sums, {floats_at(a, block.row, k), a.stride(0)}, block.rows);
  }
}

std::vector<float> norm_factors(const Tensor& squares, const Tensor& a) {
  std::vector<float> factors(a.extent(0));
  for (int64_t row = 0; row < std::ssize(factors); ++row) {
    factors[row] = rms_factor(total_of_squares(squares, row), a.extent(1));
  }
  return factors;
}

}  // namespace

void compute(const Product& product, int64_t width, const Epilogue& epilogue) {
  const int64_t m = product.a.extent(0);
  const int64_t n = product.weight.extent(0);
  const Tensor a =
      product.a_block_scales ? with_block_scales(product.a, product.a_block_scales) : product.a;
  const std::vector<float> factors =
      product.a_squares ? norm_factors(product.a_squares, product.a) : std::vector<float>();

  const int64_t across = ceil_div(n, width);
  parallel_for(ceil_div(m, kBlockRows) * across, [&](int64_t index) {
    const int64_t first_row = index / across * kBlockRows;
    const int64_t column = index % across * width;
    const Block block = {first_row, std::min(kBlockRows, m - first_row), column,
                         std::min(width, n - column)};

    thread_local std::vector<float> sums;
    sums.assign(block.rows * block.columns, 0.0F);
    multiply_block(a, product.weight, block, {sums.data(), block.columns});

    for (int64_t i = 0; i < block.rows; ++i) {
      const int64_t row = first_row + i;
      const std::span<float> values = std::span(sums).subspan(i * block.columns, block.columns);
      if (product.a_squares) scale(values, factors[row]);
      if (product.a_scales) scale(values, product.a_scales.data<float>()[row]);
      if (product.weight_scales) multiply(values, floats_at(product.weight_scales, 0, column));
      if (product.bias) add(values, group_at(product.bias, row, m, column));
      epilogue(row, column, values);
    }
  });
}

}  // namespace quark::ops::host
