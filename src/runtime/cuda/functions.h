#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "ir/kernel.h"
#include "runtime/cuda/context.h"
#include "runtime/kernel_cache.h"

namespace quark::cuda {

/// The kernels that one GPU has loaded. Any thread may ask, and several may compile at once.
class Functions {
 public:
  Functions(std::shared_ptr<const Context> context, const std::string& card);

  /// Lowers, compiles and loads the kernel, as far as that has not been done.
  FunctionHandle get(const std::shared_ptr<const ir::Kernel>& kernel);

 private:
  struct Loaded {
    Context::Owned<ModuleHandle> module;
    FunctionHandle function = nullptr;
  };

  Loaded load(const ir::Kernel& kernel) const;

  std::shared_ptr<const Context> context_;
  KernelCache cache_;
  std::mutex mutex_;
  std::map<std::shared_ptr<const ir::Kernel>, Loaded> loaded_;
};

}  // namespace quark::cuda
