// Ops that observe a kernel: the print, as a call of the driver's `vprintf`, and timestamps.
#include "codegen/ptx/lowering.h"

namespace quark::ptx {
namespace {

std::string printf_format(const std::vector<std::string>& pieces, const ir::Values& numbers) {
  std::string text;
  for (size_t i = 0; i < pieces.size(); ++i) {
    for (const char c : pieces[i]) text.append(c == '%' ? 2 : 1, c);
    if (i == numbers.size()) break;
    const ir::Type type = numbers[i].type;
    text += type == ir::Type::kF32 ? "%g" : type == ir::Type::kI32 ? "%d" : "%u";
  }
  return text + "\n";
}

}  // namespace

std::string print_declarations(const ir::Kernel& kernel) {
  std::string text;
  ir::walk(kernel.body, [&](const ir::Op& op) {
    if (op.code != ir::OpCode::kPrint) return;
    std::string bytes;
    for (const unsigned char c : printf_format(kernel.formats[op.attributes[0]], op.operands))
      bytes += fmt::format("{}, ", c);
    text += fmt::format(".global .b8 $format{}[] = {{{}0}};\n", op.attributes[0], bytes);
  });
  if (text.empty()) return text;
  return ".extern .func (.param .b32 status) vprintf(.param .b64 format, .param .b64 numbers);\n" +
         text + "\n";
}

static void lower_print(Writer& out, const ir::Op& op) {
  const int64_t id = op.attributes[0];
  const std::string address = out.temporary(ir::Type::kGlobalPtr);
  out.line(".local .align 8 .b8 $numbers{}[{}]", id, 8 * (op.operands.size() + 1));
  // As C passes them: floats become doubles, and each is aligned to its size.
  for (int offset = 0; const ir::Value& number : op.operands) {
    if (number.type == ir::Type::kF32) {
      offset = round_up(offset, 8);
      out.line("cvt.f64.f32 {}, {}", address, out.source_register(number));
      out.line("st.local.b64 [$numbers{}+{}], {}", id, offset, address);
      offset += 8;
    } else {
      out.line("st.local.b32 [$numbers{}+{}], {}", id, offset, out.source_register(number));
      offset += 4;
    }
  }
  out.line(".param .b64 $first{0}, $second{0}", id);
  out.line(".param .b32 $status{}", id);
  out.line("cvta.global.u64 {}, $format{}", address, id);
  out.line("st.param.b64 [$first{}], {}", id, address);
  out.line("cvta.local.u64 {}, $numbers{}", address, id);
  out.line("st.param.b64 [$second{}], {}", id, address);
  out.line("call ($status{0}), vprintf, ($first{0}, $second{0})", id);
}

static void lower_timestamp(Writer& out, const ir::Op& op) {
  const std::string guard = out.guard(op.operands[1]);
  const std::string time = out.temporary(ir::Type::kU32);
  const std::string rest = out.temporary(ir::Type::kU32);
  out.line("mov.u32 {}, %smid", rest);
  out.line("mad.lo.u32 {0}, {0}, 65536, {1}", rest, op.attributes[0]);
  // A warp only stops for a barrier at its next access, so one must come before the time is read.
  out.line("{}st.volatile.global.v2.b32 {}, {{0, {}}}", guard, out.address(op.operands[0]), rest);
  out.line("mov.u32 {}, %globaltimer_lo", time);
  out.line("{}st.volatile.global.b32 {}, {}", guard, out.address(op.operands[0]), time);
}

bool lower_debug(Writer& out, const ir::Op& op) {
  switch (op.code) {
    case ir::OpCode::kPrint: lower_print(out, op); break;
    case ir::OpCode::kTimestamp: lower_timestamp(out, op); break;
    case ir::OpCode::kBeginPhase: break;
    default: return false;
  }
  return true;
}

}  // namespace quark::ptx
