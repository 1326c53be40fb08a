#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace quark {

/// Extents, or strides in elements, outermost first.
using Shape = std::vector<int64_t>;

int64_t element_count(const Shape& shape);
Shape contiguous_strides(const Shape& shape);
/// Where the element numbered `index` lies, counting with the last axis fastest.
int64_t offset_of(int64_t index, const Shape& shape, const Shape& strides);
/// As "[2, 3]".
std::string to_string(const Shape& shape);

template <class T, class U>
constexpr T ceil_div(T value, U divisor) {
  return static_cast<T>((value + divisor - 1) / divisor);
}

template <class T, class U>
constexpr T round_up(T value, U multiple) {
  return static_cast<T>(ceil_div(value, multiple) * multiple);
}

}  // namespace quark
