#include "quark/lang/math.h"

#include "lang/value.h"

namespace quark::lang {
namespace {

F32 apply(ir::OpCode code, F32 x, Location where) {
  return F32(emit(code, {x.ir()}, {F32::kType}, {}, where)[0]);
}

}  // namespace

F32 fma(F32 a, F32 b, F32 addend, Location where) {
  return F32(emit(ir::OpCode::kFma, {a.ir(), b.ir(), addend.ir()}, {F32::kType}, {}, where)[0]);
}

F32 abs(F32 x, Location where) { return apply(ir::OpCode::kAbs, x, where); }
F32 floor(F32 x, Location where) { return apply(ir::OpCode::kFloor, x, where); }
F32 exp2(F32 x, Location where) { return apply(ir::OpCode::kExp2, x, where); }
F32 log2(F32 x, Location where) { return apply(ir::OpCode::kLog2, x, where); }
F32 sqrt(F32 x, Location where) { return apply(ir::OpCode::kSqrt, x, where); }
F32 rsqrt(F32 x, Location where) { return apply(ir::OpCode::kRsqrt, x, where); }
F32 reciprocal(F32 x, Location where) { return apply(ir::OpCode::kReciprocal, x, where); }
F32 tanh(F32 x, Location where) { return apply(ir::OpCode::kTanh, x, where); }
F32 sin(F32 x, Location where) { return apply(ir::OpCode::kSin, x, where); }
F32 cos(F32 x, Location where) { return apply(ir::OpCode::kCos, x, where); }

}  // namespace quark::lang
