#include "codegen/ptx/lowering.h"

namespace quark::ptx {
namespace {

using ir::OpCode;
using ir::Type;
using Span = std::span<const ir::Value>;

/// A wgmma's description of rows of 128 bytes under the 128-byte swizzle. It counts in 16 bytes.
std::string descriptor(Writer& out, ir::Value pointer, int64_t extension = 0) {
  constexpr int64_t kEightRows = 1024 / 16;
  constexpr int64_t kSwizzle128 = int64_t{1} << 30;
  const std::string low = out.temporary(Type::kU32);
  std::string whole = out.temporary(Type::kGlobalPtr);
  out.line("add.s32 {}, {}, {}", low, out.chunk_of(pointer),
           (extension > 0 ? extension / 16 : kEightRows) << 16);
  out.line("mov.b64 {}, {{{}, {}}}", whole, low, kSwizzle128 | kEightRows);
  return whole;
}

void lower_wgmma(Writer& out, const ir::Op& op) {
  const bool from_registers = op.code == OpCode::kWgmmaRegisters;
  const ir::Values sums = ir::accumulators(op);
  if (!sums.empty()) out.copy(op.results, sums);
  const std::string left = from_registers ? out.sources(Span(op.operands).subspan(1, 4))
                                          : descriptor(out, op.operands[0]);
  const std::string right = descriptor(out, op.operands[from_registers ? 0 : 1], op.attributes[2]);
  const auto element = static_cast<Type>(op.attributes[0]);
  if (element == Type::kI8) {
    return out.line("wgmma.mma_async.sync.aligned.m64n{}k32.s32.s8.s8 {}, {}, {}, {}",
                    columns_of(op), out.destinations(op.results), left, right,
                    sums.empty() ? 0 : 1);
  }
  const bool left_is_e5m2 = from_registers && op.operands[1].type == Type::kE5m2x4;
  const std::string transpositions =
      is_fp8(element) ? "" : fmt::format("{}, {}", from_registers ? "" : ", 0", op.attributes[1]);
  out.line("wgmma.mma_async.sync.aligned.m64n{}k{}.{}.{}.{} {}, {}, {}, {}, 1, 1{}", columns_of(op),
           32 / size_of(element), op.results[0].type == Type::kF32 ? "f32" : "f16",
           left_is_e5m2 ? "e5m2" : name_of(element), name_of(element), out.destinations(op.results),
           left, right, sums.empty() ? 0 : 1, transpositions);
}

/// "bf16" for a register of bf16x2.
std::string_view element_suffix(ir::Value value) {
  if (value.type == Type::kI8x4) return "s8";
  const std::string_view name = arithmetic_suffix(value.type);
  return name.substr(0, name.find('x'));
}

/// With scales of 1 it gives what the plain form does, which an RTX 50 runs at half the rate.
void lower_block_scaled_fp8(Writer& out, const ir::Op& op) {
  const Span operands = op.operands;
  const std::string ones = out.temporary(Type::kU32);
  out.line("mov.b32 {}, 0x7F7F7F7F", ones);
  out.line(
      "mma.sync.aligned.m16n8k32.row.col.kind::mxf8f6f4.block_scale.scale_vec::1X"
      ".f32.{0}.e4m3.f32.ue8m0 {1}, {2}, {3}, {4}, {5}, {{0, 0}}, {5}, {{0, 0}}",
      element_suffix(operands[0]), out.destinations(op.results), out.sources(operands.first(4)),
      out.sources(operands.subspan(4, 2)), out.sources(operands.subspan(6)), ones);
}

void lower_mma(Writer& out, const ir::Op& op) {
  const Span operands = op.operands;
  if (is_fp8(operands[0].type) && out.target().has(ir::Capability::kBlockScaledMma))
    return lower_block_scaled_fp8(out, op);
  out.line("mma.sync.aligned.m16n8k{0}.row.col.{1}.{2}.{3}.{1} {4}, {5}, {6}, {7}",
           8 * elements_of(operands[0].type), element_suffix(op.results[0]),
           element_suffix(operands[0]), element_suffix(operands[4]), out.destinations(op.results),
           out.sources(operands.first(4)), out.sources(operands.subspan(4, 2)),
           out.sources(operands.subspan(6)));
}

void lower_scaled_mma(Writer& out, const ir::Op& op) {
  const Span operands = op.operands;
  out.line(
      "mma.sync.aligned.m16n8k64.row.col.kind::mxf4nvf4.block_scale.scale_vec::4X"
      ".f32.e2m1.e2m1.f32.ue4m3 {}, {}, {}, {}, {}, {{0, 0}}, {}, {{0, 0}}",
      out.destinations(op.results), out.sources(operands.first(4)),
      out.sources(operands.subspan(4, 2)), out.sources(operands.subspan(6, 4)),
      out.source_register(operands[10]), out.source_register(operands[11]));
}

}  // namespace

bool lower_matrix(Writer& out, const ir::Op& op) {
  switch (op.code) {
    case OpCode::kLoadMatrix:
      out.line("ldmatrix.sync.aligned.m8n8.x{}{}.shared.b16 {}, {}", op.results.size(),
               op.attributes[0] != 0 ? ".trans" : "", out.destinations(op.results),
               out.address(op.operands[0]));
      break;
    case OpCode::kMma: lower_mma(out, op); break;
    case OpCode::kMmaScaled: lower_scaled_mma(out, op); break;
    case OpCode::kWgmmaShared:
    case OpCode::kWgmmaRegisters: lower_wgmma(out, op); break;
    case OpCode::kWgmmaFence: out.line("wgmma.fence.sync.aligned"); break;
    case OpCode::kWgmmaCommit: out.line("wgmma.commit_group.sync.aligned"); break;
    case OpCode::kWgmmaWait: out.line("wgmma.wait_group.sync.aligned {}", op.attributes[0]); break;
    case OpCode::kSetRegisters:
      out.line("setmaxnreg.{}.sync.aligned.u32 {}", op.attributes[1] != 0 ? "inc" : "dec",
               op.attributes[0]);
      break;
    default: return false;
  }
  return true;
}

}  // namespace quark::ptx
