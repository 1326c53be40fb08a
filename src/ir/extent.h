#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace quark::ir {

/// What a launch passes besides its tensors: sizes, strides, and the bits of scalars.
using Numbers = std::span<const int32_t>;

/// A size that is *static*, so known when the kernel is built, or *dynamic*: a formula in the
/// launch's numbers, which the host evaluates. No operand is negative, and no divisor 0.
class Extent {
 public:
  Extent() = default;
  Extent(std::integral auto value)
      : least_(static_cast<int64_t>(value)), most_(static_cast<int64_t>(value)) {}
  /// The launch's number at that index, which lies within those bounds.
  static Extent number(int index, int64_t least, int64_t most);

  bool is_static() const { return !formula_; }
  int64_t least() const { return least_; }
  int64_t most() const { return most_; }
  int64_t at(Numbers numbers) const { return formula_ ? formula_->evaluate(numbers) : most_; }
  /// As "12", or "divide_up(n0, 64)".
  std::string text() const { return formula_ ? formula_->text : std::to_string(most_); }

  /// Whether they are equal in every launch, as far as their formulas show.
  bool operator==(const Extent& other) const { return text() == other.text(); }

  friend Extent operator+(const Extent& a, const Extent& b);
  friend Extent operator-(const Extent& a, const Extent& b);
  friend Extent operator*(const Extent& a, const Extent& b);
  friend Extent operator/(const Extent& a, const Extent& b);
  friend Extent divide_up(const Extent& a, const Extent& b);

 private:
  struct Formula {
    std::string text;
    std::function<int64_t(Numbers)> evaluate;
  };

  static Extent apply(const char* name, int64_t (*function)(int64_t, int64_t), const Extent& a,
                      const Extent& b);

  int64_t least_ = 0;
  int64_t most_ = 0;
  std::shared_ptr<const Formula> formula_;
};

using Extents = std::vector<Extent>;

/// As "[2, n0]".
std::string to_string(const Extents& extents);

}  // namespace quark::ir
