#include "ir/extent.h"

#include <algorithm>

#include "core/format.h"
#include "quark/core/shape.h"

namespace quark::ir {

Extent Extent::number(int index, int64_t least, int64_t most) {
  Extent extent(most);
  extent.least_ = least;
  extent.formula_ = std::make_shared<Formula>(
      Formula{fmt::format("n{}", index), [index](Numbers numbers) { return numbers[index]; }});
  return extent;
}

// Each function is monotonic in each operand, so its bounds lie at the corners.
Extent Extent::apply(const char* name, int64_t (*function)(int64_t, int64_t), const Extent& a,
                     const Extent& b) {
  const auto [least, most] = std::minmax({function(a.least_, b.least_), function(a.least_, b.most_),
                                          function(a.most_, b.least_), function(a.most_, b.most_)});
  Extent result(most);
  if (least == most) return result;
  result.least_ = least;
  result.formula_ = std::make_shared<Formula>(
      Formula{fmt::format("{}({}, {})", name, a.text(), b.text()),
              [=](Numbers numbers) { return function(a.at(numbers), b.at(numbers)); }});
  return result;
}

Extent operator+(const Extent& a, const Extent& b) {
  if (a == 0 || b == 0) return a == 0 ? b : a;
  return Extent::apply("add", [](int64_t x, int64_t y) { return x + y; }, a, b);
}

Extent operator-(const Extent& a, const Extent& b) {
  if (b == 0) return a;
  return Extent::apply("subtract", [](int64_t x, int64_t y) { return x - y; }, a, b);
}

Extent operator*(const Extent& a, const Extent& b) {
  // Only a bound can come near it, which then stays far beyond what any kernel takes.
  constexpr int64_t kHuge = int64_t{1} << 60;
  if (a == 1 || b == 1) return a == 1 ? b : a;
  return Extent::apply(
      "multiply", [](int64_t x, int64_t y) { return y > 0 && x > kHuge / y ? kHuge : x * y; }, a,
      b);
}

Extent operator/(const Extent& a, const Extent& b) {
  if (b == 1 || a == b) return b == 1 ? a : 1;
  return Extent::apply(
      "divide", [](int64_t x, int64_t y) { return x / std::max<int64_t>(y, 1); }, a, b);
}

Extent divide_up(const Extent& a, const Extent& b) {
  if (b == 1) return a;
  return Extent::apply(
      "divide_up", [](int64_t x, int64_t y) { return ceil_div(x, std::max<int64_t>(y, 1)); }, a, b);
}

std::string to_string(const Extents& extents) {
  std::string text;
  for (const Extent& extent : extents) text += (text.empty() ? "" : ", ") + extent.text();
  return "[" + text + "]";
}

}  // namespace quark::ir
