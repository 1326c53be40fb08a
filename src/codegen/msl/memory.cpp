#include "codegen/msl/lowering.h"

namespace quark::msl {
namespace {

using ir::OpCode;
using ir::Type;
using Span = std::span<const ir::Value>;

/// Floats move as their bits, or the compiler could assume that a float and a word never overlap.
std::string access_type(Span values) {
  const std::string element(type_name(values[0].type == Type::kF32 ? Type::kU32 : values[0].type));
  return values.size() == 1 ? element : element + std::to_string(values.size());
}

std::string place(const Writer& out, ir::Value pointer, Span values) {
  return fmt::format("*({} {}*){}", pointer.type == Type::kSharedPtr ? "threadgroup" : "device",
                     access_type(values), out[pointer]);
}

bool is_always(const Writer& out, ir::Value guard) { return out[guard] == "true"; }

void lower_load(Writer& out, const ir::Op& op) {
  const std::string type = access_type(op.results);
  const std::string access = place(out, op.operands[0], op.results);
  const ir::Value guard = op.operands[1];
  const std::string loaded = out.temporary(
      type,
      is_always(out, guard) ? access : fmt::format("{} ? {} : {}(0)", out[guard], access, type));
  for (size_t i = 0; i < op.results.size(); ++i) {
    const std::string bits = op.results.size() == 1 ? loaded : loaded + '.' + "xyzw"[i];
    if (op.results[i].type == Type::kF32) {
      out.define(op.results[i], "as_type<float>({})", bits);
    } else {
      out.alias(op.results[i], bits);
    }
  }
}

void lower_store(Writer& out, const ir::Op& op) {
  const Span values = Span(op.operands).subspan(2);
  std::string stored = out.list(values);
  if (values.size() > 1)
    stored = fmt::format("{}{}({})", type_name(values[0].type), values.size(), stored);
  if (values[0].type == Type::kF32)
    stored = fmt::format("as_type<{}>({})", access_type(values), stored);
  const ir::Value guard = op.operands[1];
  out.line("{}{} = {};", is_always(out, guard) ? "" : "if (" + out[guard] + ") ",
           place(out, op.operands[0], values), stored);
}

void lower_offset(Writer& out, const ir::Op& op) {
  const std::string index = out.with_sign(op.operands[1]);
  out.define(op.results[0], "{} + {} * {}", out[op.operands[0]],
             op.results[0].type == Type::kSharedPtr ? index : "long(" + index + ")",
             op.attributes[0]);
}

}  // namespace

bool lower_memory(Writer& out, const ir::Op& op) {
  switch (op.code) {
    case OpCode::kSharedBuffer:
      out.define(op.results[0], "(threadgroup uchar*)shared + {}", op.attributes[2]);
      break;
    case OpCode::kOffset: lower_offset(out, op); break;
    case OpCode::kLoad:
    case OpCode::kLoadInvariant: lower_load(out, op); break;
    case OpCode::kStore: lower_store(out, op); break;
    default: return false;
  }
  return true;
}

}  // namespace quark::msl
