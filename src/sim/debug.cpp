// Ops that observe a kernel: the print, and timestamps.
#include <bit>
#include <chrono>
#include <cstdio>
#include <cstring>

#include "ir/timestamps.h"
#include "sim/access.h"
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

/// The time is the host's, and blocks take the multiprocessors in turn.
void write_timestamp(Warp& warp, const Instruction& instruction) {
  const ir::Kernel& kernel = warp.cluster.kernel;
  const auto [x, y, z] = warp.block.index;
  const int64_t block =
      (int64_t{z} * kernel.geometry.blocks[1] + y) * kernel.geometry.blocks[0] + x;
  const std::chrono::nanoseconds now = std::chrono::steady_clock::now().time_since_epoch();
  const ir::Timestamp stamp{static_cast<uint32_t>(now.count()),
                            static_cast<ir::Phase>(instruction.op->attributes[0]), 0,
                            static_cast<uint16_t>(block % kernel.target.multiprocessors)};
  for (const int lane : Each(warp.active & lanes_where(warp.words[instruction.operands[1]]))) {
    const Pointer place = warp.pointers[instruction.operands[0]][lane];
    std::memcpy(global_bytes(warp, lane, place, sizeof(stamp), sizeof(stamp)), &stamp,
                sizeof(stamp));
  }
}

}  // namespace

Handler debug_handler(const ir::Op& op) {
  switch (op.code) {
    case ir::OpCode::kPrint: return print;
    case ir::OpCode::kBeginPhase: return do_nothing;
    case ir::OpCode::kTimestamp: return write_timestamp;
    default: return nullptr;
  }
}

}  // namespace quark::sim
