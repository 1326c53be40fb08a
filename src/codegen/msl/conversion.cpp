#include "codegen/msl/lowering.h"

namespace quark::msl {
namespace {

using ir::OpCode;
using ir::Type;

// Metal's own conversions cut off, and do not saturate.
constexpr Helper kToByte = {"to_byte", R"(
inline uchar to_byte(float x, float least) {
  return isnan(x) ? uchar(0) : uchar(int(rint(fmin(fmax(x, least), least + 255.0f))));
})"};
constexpr Helper kToI32 = {"to_i32", R"(
inline uint to_i32(float x) {
  if (x >= 2147483648.0f) return 0x7FFFFFFFu;
  return isnan(x) ? 0u : uint(int(rint(fmax(x, -2147483648.0f))));
})"};
constexpr Helper kToU32 = {"to_u32", R"(
inline uint to_u32(float x) {
  return x >= 4294967296.0f ? 0xFFFFFFFFu : uint(rint(fmax(x, 0.0f)));
})"};

/// What a packed type holds.
Type element_of(Type word) {
  return word == Type::kF16x2 ? Type::kF16 : word == Type::kBf16x2 ? Type::kBf16 : Type::kI8;
}

/// "ushort2": the bits of its numbers.
std::string vector_of(Type word) {
  return fmt::format("{}{}", type_name(element_of(word)), elements_of(word));
}

std::string narrowed(Writer& out, std::string_view number, Type type) {
  switch (type) {
    case Type::kF16: return fmt::format("as_type<ushort>(half({}))", number);
    case Type::kBf16: return fmt::format("as_type<ushort>(bfloat({}))", number);
    case Type::kU8: return fmt::format("{}({}, 0.0f)", out.use(kToByte), number);
    case Type::kI8: return fmt::format("{}({}, -128.0f)", out.use(kToByte), number);
    default: return fmt::format("{}({})", out.use(type == Type::kI32 ? kToI32 : kToU32), number);
  }
}

std::string widened(std::string_view bits, Type type) {
  switch (type) {
    case Type::kF16: return fmt::format("float(as_type<half>({}))", bits);
    case Type::kBf16: return fmt::format("float(as_type<bfloat>({}))", bits);
    case Type::kI8: return fmt::format("float(as_type<char>({}))", bits);
    case Type::kI32: return fmt::format("float(int({}))", bits);
    default: return fmt::format("float({})", bits);
  }
}

std::string unpacked(const Writer& out, ir::Value word, size_t index) {
  return widened(fmt::format("as_type<{}>({}).{}", vector_of(word.type), out[word], "xyzw"[index]),
                 element_of(word.type));
}

void define_packed(Writer& out, ir::Value word, const std::vector<std::string>& numbers) {
  std::string list;
  for (const std::string& number : numbers)
    list += (list.empty() ? "" : ", ") + narrowed(out, number, element_of(word.type));
  out.define(word, "as_type<uint>({}({}))", vector_of(word.type), list);
}

}  // namespace

bool lower_conversion(Writer& out, const ir::Op& op) {
  if (op.operands.empty() || op.results.empty()) return false;
  const ir::Value from = op.operands[0];
  const ir::Value to = op.results[0];
  std::vector<std::string> numbers;
  switch (op.code) {
    case OpCode::kConvert:
      out.define(to, "{}",
                 to.type == Type::kF32 ? widened(out[from], from.type)
                                       : narrowed(out, out[from], to.type));
      break;
    case OpCode::kBitcast:
      if (type_name(from.type) == type_name(to.type)) {
        out.define(to, "{}", out[from]);
      } else {
        out.define(to, "as_type<{}>({})", type_name(to.type), out[from]);
      }
      break;
    case OpCode::kPack:
      for (const ir::Value number : op.operands) numbers.push_back(out[number]);
      define_packed(out, to, numbers);
      break;
    case OpCode::kUnpack:
      for (size_t i = 0; i < op.results.size(); ++i)
        out.define(op.results[i], "{}", unpacked(out, from, i));
      break;
    case OpCode::kAddPairs:
    case OpCode::kMulPairs:
      for (const size_t i : {0, 1})
        numbers.push_back(unpacked(out, from, i) + (op.code == OpCode::kAddPairs ? " + " : " * ") +
                          unpacked(out, op.operands[1], i));
      define_packed(out, to, numbers);
      break;
    default: return false;
  }
  return true;
}

}  // namespace quark::msl
