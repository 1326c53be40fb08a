#pragma once

#include "sim/machine.h"

namespace quark::sim {

/// Runs each warp in turn for as long as it can go on, until all have exited. Throws a
/// `KernelError` that says what each one waits for if none can.
void run_to_completion(Cluster& cluster);

}  // namespace quark::sim
