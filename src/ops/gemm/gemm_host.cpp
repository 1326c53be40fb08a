#include <algorithm>
#include <array>

#include "core/fp8.h"
#include "ops/gemm/gemm.h"
#include "ops/host/int8.h"
#include "ops/host/projection.h"
#include "ops/host/rows.h"
#include "ops/host/simd.h"

namespace quark::ops::detail {

using namespace kernels;

namespace {

constexpr int64_t kPieceWidth = kColumnsPerBlockScale;

float row_scale(const RowScaling& scaling, int64_t row) {
  const auto norm = [&](const Tensor& sums) {
    return std::sqrt(host::total_of_squares(sums, row));
  };
  const float bound =
      norm(scaling.residual_squares) +
      *host::group_at(scaling.growth, row, scaling.scales.extent(0)) * norm(scaling.input_squares);
  return std::max(bound / kLargestE4m3, kSmallestScale);
}

}  // namespace

void compute_on_host(const Gemm& op) {
  const int64_t m = op.rows();
  Tensor second_half;
  if (op.glu) {
    second_half = Tensor::empty(op.a.device(), DType::kF32, {m, op.columns()});
    host::project(op, 1, kPieceWidth,
                  [&](int64_t /*matrix*/, int64_t row, int64_t column, std::span<float> h) {
                    host::store(h, second_half, row, column);
                  });
  }
  const auto epilogue = [&](int64_t matrix, int64_t row, int64_t column, std::span<float> y) {
    host::activate(y, op.activation);
    host::combine(host::multiply, y, second_half, row, m, column);
    host::combine(host::multiply, y, op.gate, row, m, column);
    if (op.residual) {
      std::array<float, kPieceWidth> all;
      const std::span<float> residual(all.data(), y.size());
      host::load(residual, op.residual, row, column);
      host::scale(residual, op.beta);
      host::add(y, residual.data());
    }
    if (op.out_scale) {
      for (float& value : y) value /= *op.out_scale.data<float>();
    }
    if (op.out) host::store(y, op.out, row, column);
    if (op.next_squares) host::store_square_sums(y, op.next_squares, row, column);
    if (op.next_rows.scales) {
      const float scale = row_scale(op.next_rows, row);
      host::scale(y, 1 / scale);
      if (column == 0) op.next_rows.scales.data<float>()[row] = scale;
    }
    host::combine(host::multiply, y, op.next_scale, op.groups ? matrix : row,
                  op.groups ? op.matrices() : m, column);
    if (op.next_block_scales) host::scale_blocks(y, op.next_block_scales, row, column);
    if (op.next_a) host::store(y, op.next_a, row, column);
  };
  host::project(op, 0, kPieceWidth, epilogue);
}

}  // namespace quark::ops::detail
