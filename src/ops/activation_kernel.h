#pragma once

#include "kernels/gemm/epilogue.h"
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

}  // namespace quark::ops
