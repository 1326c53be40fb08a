#pragma once

#include "runtime/stream.h"

namespace quark::ops {

/// Copies the pages that `segments` lists to the same places in `to`, in that one's type and
/// layout. It lets attention compute in a precision other than the cache's. Operands are as in
/// `FrameAttention`, and only `to` may be transposed.
struct ConvertPages {
  Tensor from;
  Tensor segments;
  Tensor to;
};

void run(Queue& queue, const ConvertPages& op);

}  // namespace quark::ops
