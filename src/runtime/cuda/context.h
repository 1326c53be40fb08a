#pragma once

#include <memory>
#include <type_traits>

#include "runtime/cuda/driver.h"

namespace quark::cuda {

/// A GPU's primary context, which other libraries in the process share.
class Context : public std::enable_shared_from_this<Context> {
 public:
  explicit Context(int device);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  /// Makes the context this thread's while it lives, and then restores the caller's own.
  class Scope {
   public:
    explicit Scope(const Context& context);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    bool entered_;
  };

  template <class Handle>
  using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

  /// Destroys `handle` with its last owner, which keeps the context until then.
  template <class Handle>
  Owned<Handle> own(Handle handle, const Entry<Handle>& destroy) const {
    return {handle, [self = shared_from_this(), &destroy](Handle owned) {
              const Scope scope(*self);
              destroy.attempt(owned);
            }};
  }

 private:
  int device_;
  ContextHandle handle_ = nullptr;
};

}  // namespace quark::cuda
