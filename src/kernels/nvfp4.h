// The layout of NVFP4's block scales.
#pragma once

#include "quark/core/shape.h"

namespace quark::kernels {

inline constexpr int kNvfp4Block = 16;
/// Swizzled scales lie in tiles of so many rows and blocks.
inline constexpr int kSwizzleRows = 128;
inline constexpr int kSwizzleBlocks = 4;

/// Where a scale lies, among so many `blocks` in a row. `Index` is a host's or a kernel's integer.
template <class Index>
Index scale_index(bool is_swizzled, Index row, Index block, int blocks) {
  if (!is_swizzled) return row * blocks + block;
  return (row / kSwizzleRows * ceil_div(blocks, kSwizzleBlocks) + block / kSwizzleBlocks) * 512 +
         row % 32 * 16 + row % kSwizzleRows / 32 * 4 + block % kSwizzleBlocks;
}

}  // namespace quark::kernels
