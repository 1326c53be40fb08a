// Runs a small kernel on two fixed tensors: `in()`, which counts from 0, and `out()`.
#pragma once

#include <gtest/gtest.h>

#include <array>
#include <functional>
#include <memory>
#include <numeric>
#include <string_view>
#include <vector>

#include "sim/instructions.h"
#include "sim/simulator.h"
#include "support/errors.h"

namespace quark::test {

inline constexpr int kElements = 4096;
using Ints = std::vector<int32_t>;

inline Pointer in() { return Argument{"in", DType::kI32}.input(); }
inline Pointer out() { return Argument{"out", DType::kI32}.output(); }

/// `in()` as rows of 128 bytes.
inline MappedTensor in_rows(int box_rows, int rows = kElements / 32) {
  return mapped_by_rows({"in", DType::kBf16, {rows, 64}, {64, 1}}, box_rows);
}

/// Stores the value in the thread's own place, so that it is not optimised away.
inline void keep(ir::Value value, Location where = Location::current()) {
  store_values(out() + (block_index() * geometry().threads + thread_index()), {value}, true, where);
}
inline void keep(I32 value) { keep(value.ir()); }

/// Returns the first `count` elements of `out()`.
inline Ints simulate(const ir::Geometry& geometry, const Body& body, int count = 32) {
  const auto kernel =
      std::make_shared<const ir::Kernel>(build_kernel("probe", ir::Target::parse("sm_90a"), [&] {
        set_geometry(geometry);
        body();
      }));
  alignas(256) std::array<int32_t, kElements> input{};
  alignas(256) std::array<int32_t, kElements> output{};
  std::iota(input.begin(), input.end(), 0);
  std::vector<sim::Memory> memories;
  for (const ir::Parameter& parameter : kernel->parameters) {
    memories.push_back(std::as_writable_bytes(std::span(parameter.name == "in" ? input : output)));
  }
  sim::Program(kernel).run(memories);
  return {output.begin(), output.begin() + count};
}

inline ::testing::AssertionResult faults(const ir::Geometry& geometry, const Body& body,
                                         std::string_view part) {
  return throws<KernelError>([&] { simulate(geometry, body); }, part);
}

/// Whether `body(true)` runs, and `body(false)` faults with a message that contains `part`.
inline ::testing::AssertionResult catches(std::string_view part, const ir::Geometry& geometry,
                                          const std::function<void(bool right)>& body) {
  try {
    simulate(geometry, [&] { body(true); });
  } catch (const KernelError& error) {
    return ::testing::AssertionFailure() << "the right kernel faults: " << error.what();
  }
  return faults(geometry, [&] { body(false); }, part);
}

}  // namespace quark::test
