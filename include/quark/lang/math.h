// Functions of F32. All but `fma`, `abs` and `floor` are the hardware's fast approximations.
#pragma once

#include "quark/lang/number.h"

namespace quark::lang {

F32 fma(F32 a, F32 b, F32 addend, Location where = Location::current());
F32 abs(F32 x, Location where = Location::current());
F32 floor(F32 x, Location where = Location::current());
F32 exp2(F32 x, Location where = Location::current());
F32 log2(F32 x, Location where = Location::current());
F32 sqrt(F32 x, Location where = Location::current());
F32 rsqrt(F32 x, Location where = Location::current());
F32 reciprocal(F32 x, Location where = Location::current());
F32 tanh(F32 x, Location where = Location::current());
/// For -pi..pi.
F32 sin(F32 x, Location where = Location::current());
F32 cos(F32 x, Location where = Location::current());

}  // namespace quark::lang
