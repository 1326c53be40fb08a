#pragma once

#include "ir/target.h"
#include "quark/core/dtype.h"

namespace quark::kernels {

/// Whether the target has MMAs of that type.
inline bool can_multiply(DType dtype, const ir::Target& target) {
  if (dtype == DType::kE4m3) return target.has(ir::Capability::kFp8);
  return dtype == DType::kI8 ? target.has(ir::Capability::kMmaSync) : is_half(dtype);
}

}  // namespace quark::kernels
