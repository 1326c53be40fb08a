// A kernel as typed SSA: the program of one thread, with structured control flow.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <source_location>
#include <string>
#include <vector>

#include "ir/extent.h"
#include "ir/ops.h"
#include "quark/core/dtype.h"
#include "quark/core/shape.h"

namespace quark::ir {

using Values = std::vector<Value>;
using Attributes = std::array<int64_t, 3>;

/// In C++ or in Python. The file's name lasts as long as the process.
struct SourceLine {
  SourceLine() = default;
  SourceLine(const char* name, uint32_t number) : file(name), line(number) {}
  SourceLine(std::source_location where) : SourceLine(where.file_name(), where.line()) {}

  const char* file = "";
  uint32_t line = 0;
};

struct Op;

struct Region {
  Values arguments;
  std::vector<Op> ops;
  Values yields;
};

struct Op {
  OpCode code = OpCode::kConstant;
  Values operands;
  Values results;
  Attributes attributes{};
  std::vector<Region> regions;
  SourceLine location;  // What built it.
};

/// How TMA sees a tensor. Axes are innermost first. A box's innermost extent is 128
/// bytes, and it lands as dense rows under the 128-byte swizzle, at a multiple of 1024 bytes.
struct TensorMap {
  Extents extents;
  Extents strides;  // In elements; the first is 1.
  Shape box;
};

/// What the launch passes: a tensor, as a pointer or through a tensor map, or else a number.
struct Parameter {
  std::string name;
  DType dtype = DType::kF32;
  std::optional<TensorMap> map;
  std::optional<Extent> number;  // An i32, or the bits of an f32.
};

/// Kernels are specialised to their shapes, so the launch's geometry is part of them.
struct Geometry {
  std::array<int, 3> blocks = {1, 1, 1};
  int threads = kWarpSize;  // A multiple of the warp size.
  int cluster = 1;          // Blocks in a cluster; divides blocks[0].
  int min_resident = 1;     // Blocks that must fit on a multiprocessor, which caps the registers.
};

struct Kernel {
  std::string name;
  Target target;
  Geometry geometry;
  /// If present, the blocks along axis 0. The geometry then has the most that there may be.
  std::optional<Extent> dynamic_blocks;
  std::vector<Parameter> parameters;
  Region body;  // Has one argument for each parameter.
  int value_count = 0;
  int shared_bytes = 0;
  std::vector<std::vector<std::string>> formats;  // The text around each kPrint's numbers.
};

/// Calls `visit` on each op of `region`, and then on the ops inside that op.
template <class R, class Visit>
void walk(R& region, const Visit& visit) {
  for (auto& op : region.ops) {
    visit(op);
    for (auto& inner : op.regions) walk(inner, visit);
  }
}

/// Calls `visit` on each operand and yield in `region`, at any depth.
template <class R, class Visit>
void walk_uses(R& region, const Visit& visit) {
  for (auto& op : region.ops) {
    for (auto& operand : op.operands) visit(operand);
    for (auto& inner : op.regions) walk_uses(inner, visit);
  }
  for (auto& yield : region.yields) visit(yield);
}

bool contains(const Kernel& kernel, OpCode code);

/// These two are for one launch. They throw an `InputError` if a size is too large.
std::array<int, 3> blocks_of(const Kernel& kernel, Numbers numbers);
int32_t value_of(const Parameter& number, Numbers numbers);

/// The operands of a wgmma op that it adds to. There may be none.
Values accumulators(const Op& wgmma);
/// Its N.
int columns_of(const Op& wgmma);

/// "kernel 'gemm', op 'load' (src/ops/gemm/epilogue.cpp:12)", to begin an error message with.
std::string describe(const Kernel& kernel, const Op& op);

}  // namespace quark::ir
