#include "ir/kernel.h"

#include <utility>

#include "core/check.h"

namespace quark::ir {

bool contains(const Kernel& kernel, OpCode code) {
  bool found = false;
  walk(kernel.body, [&](const Op& op) { found = found || op.code == code; });
  return found;
}

std::array<int, 3> blocks_of(const Kernel& kernel, Numbers numbers) {
  std::array<int, 3> blocks = kernel.geometry.blocks;
  if (!kernel.dynamic_blocks) return blocks;
  const int64_t across = kernel.dynamic_blocks->at(numbers);
  require(across <= blocks[0], "kernel '{}' cannot launch {} blocks", kernel.name, across);
  blocks[0] = static_cast<int>(across);
  return blocks;
}

int32_t value_of(const Parameter& number, Numbers numbers) {
  const int64_t value = number.number.value().at(numbers);
  require(std::in_range<int32_t>(value), "kernels index with 32 bits, but a size is {}", value);
  return static_cast<int32_t>(value);
}

int columns_of(const Op& wgmma) {
  const bool has_pairs = !wgmma.results.empty() && wgmma.results[0].type == Type::kF16x2;
  return static_cast<int>(wgmma.results.size()) * (has_pairs ? 4 : 2);
}

Values accumulators(const Op& wgmma) {
  const int inputs = wgmma.code == OpCode::kWgmmaShared ? 2 : 5;
  return {wgmma.operands.begin() + inputs, wgmma.operands.end()};
}

std::string describe(const Kernel& kernel, const Op& op) {
  return fmt::format("kernel '{}', op '{}' ({}:{})", kernel.name, info(op.code).name,
                     op.location.file, op.location.line);
}

}  // namespace quark::ir
