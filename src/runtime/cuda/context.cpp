#include "runtime/cuda/context.h"

namespace quark::cuda {

Context::Context(int device) : device_(device) { driver().retain_context(&handle_, device); }

Context::~Context() { driver().release_context.attempt(device_); }

// Destructors use scopes too. If entering fails, the calls inside report it.
Context::Scope::Scope(const Context& context)
    : entered_(driver().push_context.attempt(context.handle_) == 0) {}

Context::Scope::~Scope() {
  ContextHandle left = nullptr;
  if (entered_) driver().pop_context.attempt(&left);
}

}  // namespace quark::cuda
