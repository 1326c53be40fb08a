#pragma once

#include "runtime/by_kernel.h"
#include "runtime/gpu.h"
#include "runtime/metal/objc.h"

namespace quark::metal {

/// The kernels that a GPU has compiled. Any thread may ask, and several may compile at once. macOS
/// keeps its own cache of machine code on disk.
class Pipelines {
 public:
  explicit Pipelines(Object gpu) : gpu_(std::move(gpu)) {}

  Object get(const gpu::KernelPointer& kernel);

 private:
  Object compile(const ir::Kernel& kernel) const;

  Object gpu_;
  ByKernel<Object> compiled_;
};

}  // namespace quark::metal
