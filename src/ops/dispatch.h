#pragma once

#include "runtime/device.h"

namespace quark::ops {

/// Submits a valid op in the form that the queue's device runs.
template <class Op>
void dispatch(Queue& queue, const Op& op, void (*compute_on_host)(const Op&),
              void (*launch_kernel)(Queue&, const Op&)) {
  if (queue.device().info().target) {
    launch_kernel(queue, op);
  } else {
    queue.submit([op, compute_on_host] { compute_on_host(op); });
  }
}

}  // namespace quark::ops
