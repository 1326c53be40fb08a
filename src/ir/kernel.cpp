#include "ir/kernel.h"

#include "core/format.h"

namespace quark::ir {

bool contains(const Kernel& kernel, OpCode code) {
  bool found = false;
  walk(kernel.body, [&](const Op& op) { found = found || op.code == code; });
  return found;
}

Values accumulators(const Op& wgmma) {
  const int inputs = wgmma.code == OpCode::kWgmmaShared ? 2 : 5;
  return {wgmma.operands.begin() + inputs, wgmma.operands.end()};
}

std::string describe(const Kernel& kernel, const Op& op) {
  return fmt::format("kernel '{}', op '{}' ({}:{})", kernel.name, info(op.code).name,
                     op.location.file_name(), op.location.line());
}

}  // namespace quark::ir
