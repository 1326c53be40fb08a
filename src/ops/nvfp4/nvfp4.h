#pragma once

#include "core/fp8.h"
#include "quark/ops/nvfp4.h"

namespace quark::ops::detail {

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

void compute_on_host(const QuantizeNvfp4& op);
void compute_on_host(const DequantizeNvfp4& op);
void compute_on_host(const SwizzleNvfp4Scales& op);
void launch_kernel(Queue& queue, const QuantizeNvfp4& op);
void launch_kernel(Queue& queue, const DequantizeNvfp4& op);
void launch_kernel(Queue& queue, const SwizzleNvfp4Scales& op);
void launch_kernel(Queue& queue, const Nvfp4Linear& op);

/// Kernels take scales as bits, since most cards have no e4m3.
inline Tensor bits_of(const Tensor& scales) {
  return scales ? scales.reinterpret(DType::kU8) : scales;
}

}  // namespace quark::ops::detail
