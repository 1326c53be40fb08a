// The numbers that kernels compute with. A kernel is C++ that runs once, on the host: each operator
// here appends an op to the kernel being built, and remembers the line that asked for it.
#pragma once

#include <concepts>
#include <cstdint>
#include <source_location>
#include <vector>

#include "ir/kernel.h"

namespace quark::lang {

using Location = std::source_location;

/// Appends an op to the kernel being built, for what the language has no word for.
ir::Values emit(ir::OpCode code, ir::Values operands, const std::vector<ir::Type>& result_types,
                ir::Attributes attributes = {}, Location where = Location::current());

/// The values inside a variable, which a loop or a branch rebinds.
using Slots = std::vector<ir::Value*>;

namespace detail {
ir::Value constant(ir::Type type, double value, Location where);

template <class L, ir::Type T>
concept LiteralOf = (T == ir::Type::kBool) == std::same_as<L, bool> &&
                    (std::integral<L> || (std::floating_point<L> && T == ir::Type::kF32));
}  // namespace detail

/// One number in each thread. Host numbers convert to it.
template <ir::Type T>
class Scalar {
 public:
  static constexpr ir::Type kType = T;
  using Truth = Scalar<ir::Type::kBool>;

  /// Operators cannot have default arguments, so the conversion to this notes the caller's line.
  struct Operand {
    Operand(Scalar scalar, Location at = Location::current()) : value(scalar.ir()), where(at) {}
    template <detail::LiteralOf<T> L>
    Operand(L literal, Location at = Location::current()) : Operand(Scalar(literal, at), at) {}

    ir::Value value;
    Location where;
  };

  Scalar() = default;
  explicit Scalar(ir::Value value) : value_(value) {}
  template <detail::LiteralOf<T> L>
  Scalar(L literal, Location where = Location::current())
      : value_(detail::constant(T, static_cast<double>(literal), where)) {}

  ir::Value ir() const { return value_; }
  void add_slots(Slots& slots) { slots.push_back(&value_); }

  friend Scalar operator+(Operand a, Operand b) { return apply(ir::OpCode::kAdd, a, b); }
  friend Scalar operator-(Operand a, Operand b) { return apply(ir::OpCode::kSub, a, b); }
  friend Scalar operator*(Operand a, Operand b) { return apply(ir::OpCode::kMul, a, b); }
  friend Scalar operator/(Operand a, Operand b) { return apply(ir::OpCode::kDiv, a, b); }
  friend Scalar operator%(Operand a, Operand b) { return apply(ir::OpCode::kRem, a, b); }
  friend Scalar operator&(Operand a, Operand b) { return apply(ir::OpCode::kAnd, a, b); }
  friend Scalar operator|(Operand a, Operand b) { return apply(ir::OpCode::kOr, a, b); }
  friend Scalar operator^(Operand a, Operand b) { return apply(ir::OpCode::kXor, a, b); }
  friend Scalar operator<<(Operand a, Operand b) { return apply(ir::OpCode::kShiftLeft, a, b); }
  friend Scalar operator>>(Operand a, Operand b) { return apply(ir::OpCode::kShiftRight, a, b); }
  friend Scalar min(Operand a, Operand b) { return apply(ir::OpCode::kMin, a, b); }
  friend Scalar max(Operand a, Operand b) { return apply(ir::OpCode::kMax, a, b); }
  friend Scalar mul_high(Operand a, Operand b) { return apply(ir::OpCode::kMulHigh, a, b); }

  friend Truth operator==(Operand a, Operand b) { return apply<Truth>(ir::OpCode::kEqual, a, b); }
  friend Truth operator!=(Operand a, Operand b) {
    return apply<Truth>(ir::OpCode::kNotEqual, a, b);
  }
  friend Truth operator<(Operand a, Operand b) { return apply<Truth>(ir::OpCode::kLess, a, b); }
  friend Truth operator>(Operand a, Operand b) { return apply<Truth>(ir::OpCode::kLess, b, a); }
  friend Truth operator<=(Operand a, Operand b) {
    return apply<Truth>(ir::OpCode::kLessEqual, a, b);
  }
  friend Truth operator>=(Operand a, Operand b) {
    return apply<Truth>(ir::OpCode::kLessEqual, b, a);
  }

  friend Scalar select(Truth condition, Operand if_true, Operand if_false) {
    return Scalar(emit(ir::OpCode::kSelect, {condition.ir(), if_true.value, if_false.value}, {T},
                       {}, if_true.where)[0]);
  }

 private:
  template <class Result = Scalar>
  static Result apply(ir::OpCode code, const Operand& a, const Operand& b) {
    return Result(emit(code, {a.value, b.value}, {Result::kType}, {}, a.where)[0]);
  }

  ir::Value value_;
};

using Bool = Scalar<ir::Type::kBool>;
using I32 = Scalar<ir::Type::kI32>;
using U32 = Scalar<ir::Type::kU32>;
using F32 = Scalar<ir::Type::kF32>;

/// A register of f16, bf16 or e4m3 holds two or four numbers.
ir::Type element_type(DType dtype);
ir::Type packed_type(DType narrow);
ir::Value pack(const std::vector<F32>& numbers, DType narrow, Location where = Location::current());
std::vector<F32> unpack(ir::Value packed, Location where = Location::current());
/// The same 32 bits as another type.
ir::Value reinterpret(ir::Value word, ir::Type type, Location where = Location::current());

/// Each of the selector's four lowest hex digits picks a byte: 0 to 3 of `low`, or 4 to 7 of
/// `high`.
U32 pick_bytes(U32 low, U32 high, U32 selector, Location where = Location::current());

/// Between F32 and an integer type, rounding to nearest.
template <class To, ir::Type From>
To convert(Scalar<From> x, Location where = Location::current()) {
  return To(emit(ir::OpCode::kConvert, {x.ir()}, {To::kType}, {}, where)[0]);
}

template <class To, ir::Type From>
To bitcast(Scalar<From> x, Location where = Location::current()) {
  return To(reinterpret(x.ir(), To::kType, where));
}

template <ir::Type T>
ir::Values values_of(const std::vector<Scalar<T>>& scalars) {
  ir::Values values;
  values.reserve(scalars.size());
  for (const Scalar<T>& scalar : scalars) values.push_back(scalar.ir());
  return values;
}

}  // namespace quark::lang
