#pragma once

#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "ir/kernel.h"
#include "runtime/by_kernel.h"
#include "runtime/cuda/context.h"
#include "runtime/kernel_cache.h"

namespace quark::cuda {

/// The kernels that one GPU has loaded. Any thread may ask, and several may compile at once.
class Functions {
 public:
  Functions(std::shared_ptr<const Context> context, const std::string& card);

  /// Lowers, compiles and loads the kernel, as far as that has not been done.
  FunctionHandle get(const std::shared_ptr<const ir::Kernel>& kernel);
  /// Keeps it loaded for good, since another library's graph may launch it at any time.
  void pin(const std::shared_ptr<const ir::Kernel>& kernel);
  /// If some kernels are gone, it may unload them, which may wait for the device.
  void unload_unused();

 private:
  struct Loaded {
    Context::Owned<ModuleHandle> module;
    FunctionHandle function = nullptr;
  };

  Loaded load(const ir::Kernel& kernel) const;

  std::shared_ptr<const Context> context_;
  KernelCache cache_;
  ByKernel<Loaded> loaded_;
  std::mutex mutex_;
  std::set<std::shared_ptr<const ir::Kernel>> pinned_;
};

}  // namespace quark::cuda
