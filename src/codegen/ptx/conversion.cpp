#include "codegen/ptx/lowering.h"

namespace quark::ptx {
namespace {

using ir::OpCode;
using ir::Type;

using Halves = std::array<std::string, 2>;

Halves split(Writer& out, const std::string& word) {
  const Halves halves = {out.temporary(Type::kF16), out.temporary(Type::kF16)};
  out.line("mov.b32 {{{}, {}}}, {}", halves[0], halves[1], word);
  return halves;
}

/// The hardware converts e4m3 in pairs, and widens them only as far as f16.
Halves widen_e4m3_pair(Writer& out, const std::string& pair) {
  const std::string wide = out.temporary(Type::kF16x2);
  out.line("cvt.rn.f16x2.e4m3x2 {}, {}", wide, pair);
  return split(out, wide);
}

void narrow_to_e4m3_pair(Writer& out, const std::string& pair, ir::Value low, ir::Value high) {
  out.line("cvt.rn.satfinite.e4m3x2.f32 {}, {}, {}", pair, out.source_register(high),
           out.source_register(low));
}

void lower_scalar(Writer& out, ir::Value to, ir::Value from) {
  const std::string result = out.destination(to);
  if (to.type == Type::kE4m3) {
    narrow_to_e4m3_pair(out, result, from, from);
    return;
  }
  const std::string value = out.source_register(from);
  if (from.type == Type::kE4m3) {
    out.line("cvt.f32.f16 {}, {}", result, widen_e4m3_pair(out, value)[0]);
  } else if (from.type == Type::kBf16) {
    out.line("mov.b32 {}, {{0, {}}}", result, value);
  } else {
    const bool to_integer = to.type >= Type::kU8 && to.type <= Type::kU32;
    std::string_view rounding = to_integer ? ".rni" : ".rn";
    if (from.type == Type::kF16) rounding = "";
    out.line("cvt{}.{}.{} {}, {}", rounding, arithmetic_suffix(to.type),
             arithmetic_suffix(from.type), result, value);
  }
}

void pack_i8(Writer& out, ir::Value word, const ir::Values& numbers) {
  std::vector<std::string> integers;
  for (const ir::Value number : numbers) {
    integers.push_back(out.temporary(Type::kI32));
    out.line("cvt.rni.s32.f32 {}, {}", integers.back(), out.source_register(number));
  }
  // Each of these shifts two more bytes in from below.
  const std::string upper = out.temporary(Type::kU32);
  out.line("cvt.pack.sat.s8.s32.b32 {}, {}, {}, 0", upper, integers[3], integers[2]);
  out.line("cvt.pack.sat.s8.s32.b32 {}, {}, {}, {}", out.destination(word), integers[1],
           integers[0], upper);
}

void unpack_i8(Writer& out, const ir::Values& numbers, const std::string& word) {
  for (size_t i = 0; i < numbers.size(); ++i) {
    const std::string integer = out.temporary(Type::kI32);
    out.line("bfe.s32 {}, {}, {}, 8", integer, word, 8 * i);
    out.line("cvt.rn.f32.s32 {}, {}", out.destination(numbers[i]), integer);
  }
}

void lower_pack(Writer& out, ir::Value word, const ir::Values& numbers) {
  if (word.type == Type::kI8x4) return pack_i8(out, word, numbers);
  if (word.type != Type::kE4m3x4) {
    out.line("cvt.rn.{}.f32 {}, {}, {}", name_of(word.type), out.destination(word),
             out.source(numbers[1]), out.source(numbers[0]));
    return;
  }
  const Halves pairs = {out.temporary(Type::kF16), out.temporary(Type::kF16)};
  narrow_to_e4m3_pair(out, pairs[0], numbers[0], numbers[1]);
  narrow_to_e4m3_pair(out, pairs[1], numbers[2], numbers[3]);
  out.line("mov.b32 {}, {{{}, {}}}", out.destination(word), pairs[0], pairs[1]);
}

void lower_unpack(Writer& out, const ir::Values& numbers, ir::Value packed) {
  const std::string word = out.source_register(packed);
  if (packed.type == Type::kI8x4) return unpack_i8(out, numbers, word);
  if (packed.type == Type::kBf16x2) {
    out.line("shl.b32 {}, {}, 16", out.destination(numbers[0]), word);
    out.line("and.b32 {}, {}, 0xFFFF0000", out.destination(numbers[1]), word);
    return;
  }
  auto number = numbers.begin();
  const auto widen = [&](const std::string& f16) {
    out.line("cvt.f32.f16 {}, {}", out.destination(*number++), f16);
  };
  for (const std::string& half : split(out, word)) {
    if (packed.type == Type::kF16x2) {
      widen(half);
    } else {
      for (const std::string& f16 : widen_e4m3_pair(out, half)) widen(f16);
    }
  }
}

}  // namespace

bool lower_conversion(Writer& out, const ir::Op& op) {
  switch (op.code) {
    case OpCode::kConvert: lower_scalar(out, op.results[0], op.operands[0]); break;
    case OpCode::kBitcast:
      out.line("mov.b32 {}, {}", out.destination(op.results[0]),
               out.source_register(op.operands[0]));
      break;
    case OpCode::kPack: lower_pack(out, op.results[0], op.operands); break;
    case OpCode::kUnpack: lower_unpack(out, op.results, op.operands[0]); break;
    default: return false;
  }
  return true;
}

}  // namespace quark::ptx
