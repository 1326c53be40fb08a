// Runs a kernel's IR on the CPU as a GPU would, and checks it.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "ir/kernel.h"
#include "sim/overlap.h"

namespace quark::sim {

/// A kernel prepared for simulation.
class Program {
 public:
  /// `kernel` has been verified, and its shared memory placed.
  explicit Program(std::shared_ptr<const ir::Kernel> kernel);
  ~Program();

  /// Runs the whole grid. Throws a `KernelError` that names the op and the thread on an access out
  /// of bounds or misaligned, a read of unwritten shared memory, a race, a
  /// deadlock, or any other fault in docs/simulator.md. Asynchronous ops finish as late as the
  /// hardware allows.
  void run(std::span<const Memory> arguments, ir::Numbers numbers = {}) const;
  /// Likewise, where it may start before the launches that `overlap` has seen are over.
  void run(std::span<const Memory> arguments, ir::Numbers numbers, Overlap& overlap) const;

 private:
  std::unique_ptr<const Code> code_;
};

}  // namespace quark::sim
