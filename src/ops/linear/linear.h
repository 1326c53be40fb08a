#pragma once

#include <string_view>

#include "quark/ops/linear.h"

namespace quark::ops::detail {

/// A `Linear` whose rows may be sent to its matrices by a table, as in `ExpertLinear`.
struct RoutedLinear : Linear {
  Tensor groups;

  int64_t matrices() const { return weight.rank() == 3 ? weight.extent(0) : 1; }
  /// How many rows of `out` come from each of `a`.
  int64_t repeats() const { return out.extent(0) / a.extent(0); }
};

/// Validates all but the table, and submits the op.
void run_linear(Queue& queue, std::string_view name, const RoutedLinear& op);

/// An MLP's two products, with scratch memory for `rows` hidden rows between them. Making them may
/// submit the rounding of the input.
struct MlpProducts {
  MlpProducts(Queue& queue, std::string_view name, const Mlp& op, int64_t rows);

  Linear up;
  Linear down;
};

void compute_on_host(const RoutedLinear& op);
void launch_kernel(Queue& queue, const RoutedLinear& op);

}  // namespace quark::ops::detail
