#pragma once

#include "kernels/gemm/epilogue.h"
#include "kernels/rows/elements.h"
#include "lang/argument.h"
#include "ops/activation.h"

namespace quark::ops {

lang::F32 activate(lang::F32 x, Activation activation);

/// SiLU and GELU take one special function in place of two, and are only as exact as the hardware's
/// tanh.
lang::F32 activate_roughly(lang::F32 x, Activation activation);

/// For the tile of a GEMM. It is rough, as special functions bound the epilogue.
lang::Tile activate(const lang::Tile& x, Activation activation);
/// Likewise, as a step of an epilogue.
kernels::Epilogue activate(Activation activation);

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
