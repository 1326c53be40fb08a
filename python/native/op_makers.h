// Ops are made from keywords, which are the names in their signatures.
#pragma once

#include <any>

#include "bindings.h"
#include "quark/ops/runtime.h"

namespace quark::python {

struct BoundOp {
  std::any op;
  void (*submit_as_own_type)(Queue&, const std::any&);

  void submit(Queue& queue) const { submit_as_own_type(queue, op); }
};

nb::dict op_makers();
/// For each op that has a docstring: that, and its fields, as `quark.functional._derived` reads
/// them.
nb::dict op_signatures();

}  // namespace quark::python
