#pragma once

#include "lang/tile.h"
#include "ops/activation.h"

namespace quark::ops {

lang::F32 activate(lang::F32 x, Activation activation);

/// For the tile of a product. Its SiLU is one special function in place of two, as those bound the
/// epilogue, and is only as exact as the hardware's tanh.
lang::Tile activate(const lang::Tile& x, Activation activation);

}  // namespace quark::ops
