#include <algorithm>
#include <array>

#include "ops/gemm/gemm.h"
#include "ops/host/product.h"
#include "ops/host/rows.h"
#include "ops/host/simd.h"

namespace quark::ops::detail {
namespace {

constexpr int64_t kPieceWidth = int64_t{2} * kColumnsPerSquareSum;

void store_squares(std::span<const float> y, float* sums) {
  for (size_t first = 0; first < y.size(); first += kColumnsPerSquareSum) {
    const size_t count = std::min<size_t>(kColumnsPerSquareSum, y.size() - first);
    *sums++ = host::sum_of_squares(y.subspan(first, count));
  }
}

}  // namespace

void compute_on_host(const Gemm& op) {
  const int64_t m = op.a.extent(0);
  const auto epilogue = [&](int64_t row, int64_t column, std::span<float> y) {
    host::activate(y, op.activation);
    if (op.gate) host::multiply(y, host::group_at(op.gate, row, m, column));
    if (op.residual) {
      std::array<float, kPieceWidth> residual;
      host::load({residual.data(), y.size()}, op.residual, row, column);
      host::add(y, residual.data());
    }
    if (op.out) host::store(y, op.out, row, column);
    if (op.next_squares) {
      store_squares(y, host::floats_at(op.next_squares, row, column / kColumnsPerSquareSum));
    }
    if (op.next_scale) host::multiply(y, host::group_at(op.next_scale, row, m, column));
    if (op.next_a) host::store(y, op.next_a, row, column);
  };
  host::compute({op.a, op.weight, op.a_squares, op.bias}, kPieceWidth, epilogue);
}

}  // namespace quark::ops::detail
