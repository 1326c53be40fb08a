// The numbers that kernels compute with. A kernel is C++ that runs once, on the host: each operator
// here appends an op to the kernel being built, and remembers the line that asked for it.
#pragma once

#include <concepts>
#include <cstdint>
#include <source_location>
#include <vector>

#include "quark/ir/value.h"

namespace quark::lang {

using Location = std::source_location;

/// The values inside a variable, which a loop or a branch rebinds.
using Slots = std::vector<ir::Value*>;

namespace detail {
enum class Operator : uint8_t {
  kAdd,
  kSub,
  kMul,
  kDiv,
  kRem,
  kAnd,
  kOr,
  kXor,
  kShiftLeft,
  kShiftRight,
  kMin,
  kMax,
  kMulHigh,
  kEqual,
  kNotEqual,
  kLess,
  kLessEqual,
  kSelect,
  kConvert
};

ir::Value constant(ir::Type type, double value, Location where);
ir::Value value_of(const ir::Extent& extent, Location where);
ir::Value apply(Operator op, std::vector<ir::Value> operands, ir::Type result, Location where);

template <class L, ir::Type T>
concept LiteralOf = (T == ir::Type::kBool) == std::same_as<L, bool> &&
                    (std::integral<L> || (std::floating_point<L> && T == ir::Type::kF32));
template <class E, ir::Type T>
concept ExtentOf = std::same_as<E, ir::Extent> && T == ir::Type::kI32;
}  // namespace detail

/// One number in each thread. Host numbers convert to it.
template <ir::Type T>
class Scalar {
  using Operator = detail::Operator;

 public:
  static constexpr ir::Type kType = T;
  using Truth = Scalar<ir::Type::kBool>;

  /// Operators cannot have default arguments, so the conversion to this notes the caller's line.
  struct Operand {
    Operand(Scalar scalar, Location at = Location::current()) : value(scalar.ir()), where(at) {}
    template <detail::LiteralOf<T> L>
    Operand(L literal, Location at = Location::current()) : Operand(Scalar(literal, at), at) {}
    template <detail::ExtentOf<T> E>
    Operand(const E& extent, Location at = Location::current()) : Operand(Scalar(extent, at), at) {}

    ir::Value value;
    Location where;
  };

  Scalar() = default;
  explicit Scalar(ir::Value value) : value_(value) {}
  template <detail::LiteralOf<T> L>
  Scalar(L literal, Location where = Location::current())
      : value_(detail::constant(T, static_cast<double>(literal), where)) {}
  template <detail::ExtentOf<T> E>
  Scalar(const E& extent, Location where = Location::current())
      : value_(detail::value_of(extent, where)) {}

  ir::Value ir() const { return value_; }
  void add_slots(Slots& slots) { slots.push_back(&value_); }

  friend Scalar operator+(Operand a, Operand b) { return apply(Operator::kAdd, a, b); }
  friend Scalar operator-(Operand a, Operand b) { return apply(Operator::kSub, a, b); }
  friend Scalar operator*(Operand a, Operand b) { return apply(Operator::kMul, a, b); }
  friend Scalar operator/(Operand a, Operand b) { return apply(Operator::kDiv, a, b); }
  friend Scalar operator%(Operand a, Operand b) { return apply(Operator::kRem, a, b); }
  friend Scalar operator&(Operand a, Operand b) { return apply(Operator::kAnd, a, b); }
  friend Scalar operator|(Operand a, Operand b) { return apply(Operator::kOr, a, b); }
  friend Scalar operator^(Operand a, Operand b) { return apply(Operator::kXor, a, b); }
  friend Scalar operator<<(Operand a, Operand b) { return apply(Operator::kShiftLeft, a, b); }
  friend Scalar operator>>(Operand a, Operand b) { return apply(Operator::kShiftRight, a, b); }
  friend Scalar min(Operand a, Operand b) { return apply(Operator::kMin, a, b); }
  friend Scalar max(Operand a, Operand b) { return apply(Operator::kMax, a, b); }
  friend Scalar mul_high(Operand a, Operand b) { return apply(Operator::kMulHigh, a, b); }

  friend Truth operator==(Operand a, Operand b) { return apply<Truth>(Operator::kEqual, a, b); }
  friend Truth operator!=(Operand a, Operand b) { return apply<Truth>(Operator::kNotEqual, a, b); }
  friend Truth operator<(Operand a, Operand b) { return apply<Truth>(Operator::kLess, a, b); }
  friend Truth operator>(Operand a, Operand b) { return apply<Truth>(Operator::kLess, b, a); }
  friend Truth operator<=(Operand a, Operand b) { return apply<Truth>(Operator::kLessEqual, a, b); }
  friend Truth operator>=(Operand a, Operand b) { return apply<Truth>(Operator::kLessEqual, b, a); }

  friend Scalar select(Truth condition, Operand if_true, Operand if_false) {
    return Scalar(detail::apply(Operator::kSelect, {condition.ir(), if_true.value, if_false.value},
                                T, if_true.where));
  }

 private:
  template <class Result = Scalar>
  static Result apply(Operator op, const Operand& a, const Operand& b) {
    return Result(detail::apply(op, {a.value, b.value}, Result::kType, a.where));
  }

  ir::Value value_;
};

using Bool = Scalar<ir::Type::kBool>;
using I32 = Scalar<ir::Type::kI32>;
using U32 = Scalar<ir::Type::kU32>;
using F32 = Scalar<ir::Type::kF32>;

/// Between F32 and an integer type, rounding to nearest.
template <class To, ir::Type From>
To convert(Scalar<From> x, Location where = Location::current()) {
  return To(detail::apply(detail::Operator::kConvert, {x.ir()}, To::kType, where));
}

}  // namespace quark::lang
