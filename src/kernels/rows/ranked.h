// Finding a row's largest element, and where it is.
#pragma once

#include "kernels/rows/kernel.h"

namespace quark::kernels {

/// An element, in an order that has no ties: by value, with NaN first, and then by column.
struct Ranked {
  /// A team reduces floats, which count exactly to here.
  static constexpr int kMostColumns = 1 << 24;

  F32 value = -kInfinity;  // Infinity for NaN.
  F32 place = kInfinity;   // The column, less `kMostColumns` for NaN.

  static Ranked of(F32 value, I32 column) {
    const Bool is_number = value >= -kInfinity;
    return {select(is_number, value, kInfinity),
            convert<F32>(select(is_number, column, column - kMostColumns))};
  }

  Bool precedes(const Ranked& other) const {
    return (value > other.value) | ((value == other.value) & (place < other.place));
  }
  I32 column() const { return convert<I32>(place) & (kMostColumns - 1); }
  F32 element() const { return select(place < 0, kNan, value); }

  void add_slots(Slots& slots) {
    value.add_slots(slots);
    place.add_slots(slots);
  }
};

/// A sweep that finds the first of a row's `scores`, of those that come after `earlier`.
inline Ranked find_first(RowKernel& kernel, const Row::Terms& scores,
                         const std::optional<Ranked>& earlier = {}) {
  Ranked first;
  kernel.sweep(carry(first), [&](const RowPart& part) {
    const Elements values = scores(part);
    for (int i = 0; i < part.size(); ++i) {
      const Ranked own = Ranked::of(values[i], part.column_of(i));
      Bool wins = part.exists(i) & own.precedes(first);
      if (earlier) wins = wins & earlier->precedes(own);
      first = {select(wins, own.value, first.value), select(wins, own.place, first.place)};
    }
  });
  const auto merge = [](const Elements& own, int lanes) -> Elements {
    const F32 largest = max_over_lanes(own[0], lanes);
    return {largest, 0 - max_over_lanes(select(own[0] == largest, 0 - own[1], -kInfinity), lanes)};
  };
  const Elements of_row =
      kernel.reduce({first.value, first.place}, {merge, {-kInfinity, kInfinity}});
  return {of_row[0], of_row[1]};
}

}  // namespace quark::kernels
