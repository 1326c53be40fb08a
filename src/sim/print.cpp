#include <bit>
#include <cstdio>

#include "sim/handlers.h"
#include "sim/machine.h"

namespace quark::sim {
namespace {

std::string number_text(ir::Type type, uint32_t bits) {
  if (type == ir::Type::kF32) return fmt::format("{:g}", std::bit_cast<float>(bits));
  return type == ir::Type::kI32 ? std::to_string(static_cast<int32_t>(bits)) : std::to_string(bits);
}

void print(Warp& warp, const Instruction& instruction) {
  const ir::Op& op = *instruction.op;
  const std::vector<std::string>& pieces = warp.cluster.kernel.formats[op.attributes[0]];
  std::string lines;
  for (const int lane : Each(warp.active)) {
    for (size_t i = 0; i < op.operands.size(); ++i) {
      lines +=
          pieces[i] + number_text(op.operands[i].type, warp.words[instruction.operands[i]][lane]);
    }
    lines += pieces.back() + "\n";
  }
  // At once, since the kernel may be about to fail.
  std::fputs(lines.c_str(), stdout);
  std::fflush(stdout);
}

}  // namespace

Handler print_handler(const ir::Op& op) { return op.code == ir::OpCode::kPrint ? print : nullptr; }

}  // namespace quark::sim
