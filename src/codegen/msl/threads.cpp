// What threads know of each other, and do together.
//
// In a `simdgroup_matrix`, the lane with bits 43210 holds row 421, and pair 30 of its columns. The
// IR wants the row in a lane's upper three bits and the pair below. So the IR's lanes are Metal's
// with their bits reordered, which costs nothing: shuffles take constants.
#include "codegen/msl/lowering.h"

namespace quark::msl {
namespace {

using ir::OpCode;

constexpr Helper kThreadIndex = {"thread_index", R"(
inline uint thread_index(uint simdgroup, uint lane) {
  return simdgroup * 32 + (lane & 17) + (lane & 6) * 2 + (lane & 8) / 4;
})"};

constexpr int64_t metal_lane(int64_t lane) {
  return (lane & 17) + (lane & 12) / 2 + (lane & 2) * 4;
}

constexpr Helper kMultiplyAdd = {"multiply_add", R"(
inline float2 multiply_add(float a0, float a1, float b0, float b1, float c0, float c1) {
  simdgroup_float8x8 a, b, c, d;
  a.thread_elements()[0] = a0;
  a.thread_elements()[1] = a1;
  b.thread_elements()[0] = b0;
  b.thread_elements()[1] = b1;
  c.thread_elements()[0] = c0;
  c.thread_elements()[1] = c1;
  simdgroup_multiply_accumulate(d, a, b, c);
  return float2(d.thread_elements()[0], d.thread_elements()[1]);
})"};

/// A barrier has to order device memory only if the kernel may read there what it wrote.
bool rereads_device_memory(const ir::Kernel& kernel) {
  bool found = false;
  ir::walk(kernel.body, [&](const ir::Op& op) {
    found |= op.code == OpCode::kLoad && op.operands[0].type == ir::Type::kGlobalPtr;
  });
  return found;
}

}  // namespace

bool lower_threads(Writer& out, const ir::Op& op) {
  switch (op.code) {
    case OpCode::kThreadIndex:
      out.define(op.results[0], "{}(simdgroup, lane)", out.use(kThreadIndex));
      break;
    case OpCode::kBlockIndex: out.define(op.results[0], "block.{}", "xyz"[op.attributes[0]]); break;
    case OpCode::kShuffleXor:
    case OpCode::kShuffleLane:
      out.define(op.results[0], "{}({}, ushort({}))",
                 op.code == OpCode::kShuffleXor ? "simd_shuffle_xor" : "simd_broadcast",
                 out[op.operands[0]], metal_lane(op.attributes[0]));
      break;
    case OpCode::kBarrier:
      out.line("threadgroup_barrier(mem_flags::mem_threadgroup{});",
               rereads_device_memory(out.kernel()) ? " | mem_flags::mem_device" : "");
      break;
    case OpCode::kSimdMma: {
      const std::string pair = out.temporary(
          "float2", fmt::format("{}({})", out.use(kMultiplyAdd), out.list(op.operands)));
      out.alias(op.results[0], pair + ".x");
      out.alias(op.results[1], pair + ".y");
      break;
    }
    default: return false;
  }
  return true;
}

}  // namespace quark::msl
