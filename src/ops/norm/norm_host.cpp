#include "ops/norm/norm.h"
#include "ops/rows/on_host.h"

namespace quark::ops::detail {
namespace {

using host::Row;

/// Returns what it multiplied the row by.
float normalise(Row& values, bool centered, float epsilon) {
  if (centered) {
    values -= host::mean_of(values);
    values -= host::mean_of(values);  // What rounding the first mean has left.
  }
  const float factor = host::inverse_rms(values, epsilon);
  values *= factor;
  return factor;
}

}  // namespace

void compute_on_host(const Norm& op) {
  host::for_each_row(op.x, [&](int64_t row) {
    const auto of = [&](const Tensor& operand) {
      return host::row_of(operand, row, op.x.extent(0));
    };
    Row values = of(op.x);
    if (op.gate) values *= of(op.gate);
    if (op.residual) values += of(op.residual);
    if (op.sum) host::store_row(values, op.sum, row);
    normalise(values, op.centered, op.epsilon);
    if (op.weight) values *= of(op.weight);
    if (op.bias) values += of(op.bias);
    if (op.scale) values *= 1.0F + of(op.scale);
    if (op.shift) values += of(op.shift);
    host::activate(values, op.activation);
    host::divide_by(op.out_scale, values);
    host::store_row(values, op.out, row);
  });
}

void compute_on_host(const NormGradient& op) {
  const int64_t rows = op.x.extent(0);
  host::ColumnSums for_weight(op.x.extent(1));
  host::ColumnSums for_bias(op.x.extent(1));
  for (int64_t row = 0; row < rows; ++row) {
    Row normalised = host::row_of(op.x, row, rows);
    const float factor = normalise(normalised, op.centered, op.epsilon);
    Row gradient = host::row_of(op.out_gradient, row, rows);
    for_weight.add(gradient * normalised);
    for_bias.add(gradient);
    if (op.weight) gradient *= host::row_of(op.weight, row, rows);
    const float along = host::mean_of(gradient * normalised);
    if (op.centered) gradient -= host::mean_of(gradient);
    host::store_row((gradient - normalised * along) * factor, op.x_gradient, row);
  }
  if (op.weight_gradient) for_weight.store(op.weight_gradient);
  if (op.bias_gradient) for_bias.store(op.bias_gradient);
}

}  // namespace quark::ops::detail
