// What is known of an i32 or a bool before the kernel runs.
#pragma once

#include <cstdint>
#include <limits>
#include <span>

#include "ir/kernel.h"

namespace quark::ir {

/// Both ends are included. The default says nothing.
struct Range {
  int64_t low = std::numeric_limits<int32_t>::min();
  int64_t high = std::numeric_limits<int32_t>::max();

  bool is_point() const { return low == high; }
  bool is(int64_t value) const { return low == value && high == value; }
};

/// The range of an op's only result, given those of its operands.
Range range_of(const Op& op, std::span<const Range> operands, const Geometry& geometry);

}  // namespace quark::ir
