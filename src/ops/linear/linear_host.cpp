#include <numeric>
#include <vector>

#include "ops/host/product.h"
#include "ops/linear/linear.h"
#include "ops/rows/on_host.h"

namespace quark::ops::detail {
namespace {

using host::Row;
using Indices = std::vector<int64_t>;

/// The rows of `out` that each matrix makes.
std::vector<Indices> rows_by_matrix(const RoutedLinear& op) {
  std::vector<Indices> rows(op.matrices());
  const int64_t m = op.out.extent(0);
  for (int64_t row = 0; !op.groups && row < m; ++row)
    rows[row / (m / op.matrices())].push_back(row);
  for (int64_t group = 0; op.groups && group < op.groups.extent(0); ++group) {
    const std::span entries(op.groups.select(0, group).data<int32_t>(), op.groups.extent(1));
    for (const int32_t row : entries.subspan(1)) {
      if (entries[0] >= 0 && entries[0] < op.matrices() && row >= 0)
        rows[entries[0]].push_back(row);
    }
  }
  return rows;
}

Tensor product_of(const RoutedLinear& op, int64_t matrix, const Indices& rows) {
  const Tensor weight = op.weight.rank() == 3 ? op.weight.select(0, matrix) : op.weight;
  const Tensor a = Tensor::empty(op.a.device(), DType::kF32, {std::ssize(rows), op.a.extent(1)});
  for (int64_t i = 0; i < std::ssize(rows); ++i)
    host::store_row(host::row_of(op.a, rows[i] / op.repeats(), op.a.extent(0)), a, i);
  Tensor product = Tensor::empty(op.a.device(), DType::kF32, {a.extent(0), weight.extent(0)});
  const Tensor none;
  constexpr int64_t kPieceWidth = 64;
  host::compute({a, weight, none, none, none, none, none}, kPieceWidth,
                [&](int64_t row, int64_t column, std::span<float> values) {
                  host::store(values, product, row, column);
                });
  return product;
}

void finish(const RoutedLinear& op, int64_t matrix, int64_t row, Row h) {
  h *= op.alpha;
  if (op.a_scale)
    h *= host::element_of<float>(op.a_scale, op.a_scale.extent(0) > 1 ? row / op.repeats() : 0);
  if (op.weight_scale)
    h *= host::stretched(host::row_of(op.weight_scale, matrix, op.matrices()), h.size());
  if (op.bias) h += host::row_of(op.bias, matrix, op.matrices());

  const auto n = static_cast<size_t>(op.out.extent(1));
  Row y = h[std::slice(0, n, 1)];
  host::activate(y, op.activation);
  if (op.glu) y *= Row(h[std::slice(n, n, 1)]);
  if (op.gate) y *= host::row_of(op.gate, row, op.out.extent(0));
  if (op.residual) y += op.beta * host::row_of(op.residual, row, op.out.extent(0));
  host::divide_by(op.out_scale, y);
  host::store_row(y, op.out, row);
}

}  // namespace

void compute_on_host(const RoutedLinear& op) {
  const std::vector<Indices> all_rows = rows_by_matrix(op);
  for (int64_t matrix = 0; matrix < op.matrices(); ++matrix) {
    const Indices& rows = all_rows[matrix];
    if (rows.empty()) continue;
    const Tensor product = product_of(op, matrix, rows);
    host::for_each_row(product, [&](int64_t i) {
      finish(op, matrix, rows[i], host::row_of(product, i, std::ssize(rows)));
    });
  }
}

}  // namespace quark::ops::detail
