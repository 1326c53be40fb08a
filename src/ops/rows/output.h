#pragma once

#include "kernels/rows/elements.h"
#include "lang/argument.h"
#include "ops/activation_kernel.h"

namespace quark::ops {

/// What an op's results are multiplied by, given its optional "out_scale".
inline lang::F32 output_factor(const lang::Argument& scale) {
  return scale ? 1 / lang::load_float(scale.input()) : lang::F32(1);
}

/// As exactly as a result of that type can show.
inline kernels::Elements activate(const kernels::Elements& x, Activation activation, DType result) {
  return map(x, [&](lang::F32 value) {
    return result == DType::kE4m3 ? activate_roughly(value, activation)
                                  : activate(value, activation);
  });
}

}  // namespace quark::ops
