#pragma once

#include "core/fp8.h"
#include "kernels/nvfp4.h"
#include "quark/ops/nvfp4.h"

namespace quark::ops::detail {

void compute_on_host(const QuantizeNvfp4& op);
void compute_on_host(const DequantizeNvfp4& op);
void compute_on_host(const SwizzleNvfp4Scales& op);
void launch_kernel(Queue& queue, const QuantizeNvfp4& op);
void launch_kernel(Queue& queue, const DequantizeNvfp4& op);
void launch_kernel(Queue& queue, const SwizzleNvfp4Scales& op);

/// Kernels take scales as bits, since most cards have no e4m3.
inline Tensor bits_of(const Tensor& scales) {
  return scales ? scales.reinterpret(DType::kU8) : scales;
}

}  // namespace quark::ops::detail
