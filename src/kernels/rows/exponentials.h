// The first sweep of a softmax.
#pragma once

#include <numbers>

#include "kernels/rows/kernel.h"

namespace quark::kernels {

/// Subtracting comes first. Folded into the product, it would overflow for masks of -3e38.
inline F32 exp_below(F32 x, F32 largest) { return exp2((x - largest) * std::numbers::log2e); }

inline Elements exp_below(const Elements& x, F32 largest) {
  return map(x, [&](F32 value) { return exp_below(value, largest); });
}

/// A row's largest element, and the sum of its exponentials relative to that.
struct Exponentials {
  F32 largest;
  F32 total;
};

/// The largest starts out finite, so that a thread may see nothing but -inf.
inline Exponentials sum_exponentials(RowKernel& kernel, const Argument& x) {
  F32 largest = kLowest;
  F32 total = 0;
  kernel.sweep(carry(largest, total), [&](const RowPart& part) {
    const Elements values = part.masked(part.load(x), -kInfinity);
    const F32 before = largest;
    for (const F32 value : values) largest = max(largest, value);
    total = total * exp_below(before, largest) + sum_of(exp_below(values, largest));
  });
  const auto merge = [](const Elements& own, int lanes) -> Elements {
    const F32 of_all = max_over_lanes(own[0], lanes);
    return {of_all, sum_over_lanes(own[1] * exp_below(own[0], of_all), lanes)};
  };
  const Elements of_row = kernel.reduce({largest, total}, {merge, {kLowest, 0}});
  return {of_row[0], of_row[1]};
}

}  // namespace quark::kernels
