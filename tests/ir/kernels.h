// A kernel as it was written, before any pass, and a way to simulate it in any state.
#pragma once

#include "sim/simulate.h"

namespace quark::test {

inline ir::Kernel as_written(const Body& body) {
  ir::Kernel written;
  build_kernel("probe", ir::Target::parse("sm_90a"), [&] {
    body();
    written = builder().kernel();
  });
  return written;
}

/// All of `out()`.
inline Ints run_in_simulator(const ir::Kernel& kernel) {
  Ints input(kElements);
  Ints output(kElements);
  std::iota(input.begin(), input.end(), 0);
  std::vector<sim::Memory> memories;
  for (const ir::Parameter& parameter : kernel.parameters) {
    memories.push_back(std::as_writable_bytes(std::span(parameter.name == "in" ? input : output)));
  }
  sim::Program(std::make_shared<const ir::Kernel>(kernel)).run(memories);
  return output;
}

inline std::vector<ir::Op> ops_of(const ir::Kernel& kernel, OpCode code) {
  std::vector<ir::Op> found;
  ir::walk(kernel.body, [&](const ir::Op& op) {
    if (op.code == code) found.push_back(op);
  });
  return found;
}

inline size_t count_of(const ir::Kernel& kernel, OpCode code) {
  return ops_of(kernel, code).size();
}

}  // namespace quark::test
