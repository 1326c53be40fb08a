#pragma once

#include "quark/core/progress.h"
#include "runtime/cuda/functions.h"
#include "runtime/stream.h"

namespace quark::cuda {

/// A chain of kernels, in which each that waits for the one before it may start early.
class CudaGraph final : public Graph {
 public:
  CudaGraph(const Context& context, Functions& functions, const Recording& recording,
            const Progress& progress);

  ExecutableHandle handle() const { return executable_.get(); }

 private:
  std::vector<Command> commands_;  // Keeps the tensors alive.
  Context::Owned<ExecutableHandle> executable_;
};

}  // namespace quark::cuda
