// Reductions that other ops use as steps.
#pragma once

#include "ops/registry.h"

namespace quark::ops {

/// Adds up rows, in an order that depends only on the shape.
struct ColumnTotals {
  Tensor x;                  // [M, N]. M may be 0.
  Tensor out;                // [1, N]
  bool only_finite = false;  // Leaves out the other elements.
};

/// The largest magnitude over `divisor`, or `kSmallestScale` if that is more. Of nothing, 0, and of
/// anything that is not finite, NaN.
struct PeakScales {
  Tensor x;  // [M, N]
  float divisor = 1;
  Tensor out;                // f32 [M] for each row's, or [1] for that of all.
  bool only_finite = false;  // Leaves out the other elements.
};

void run(Queue& queue, const ColumnTotals& op);
void run(Queue& queue, const PeakScales& op);
void add_column_totals(OpList& list);

}  // namespace quark::ops
