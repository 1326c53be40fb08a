#pragma once

#include <cstdint>

#include "quark/core/dtype.h"

namespace quark {

/// Copies `count` elements in host memory, changing their type. Neither side need be aligned.
/// Unless the two types are equal, each is a float or i8. It rounds to nearest.
void convert_elements(const void* from, DType from_type, void* to, DType to_type, int64_t count);

/// Likewise, between any types. Integers take the nearest value towards zero that they have, and 0
/// for NaN.
void cast_elements(const void* from, DType from_type, void* to, DType to_type, int64_t count);

}  // namespace quark
