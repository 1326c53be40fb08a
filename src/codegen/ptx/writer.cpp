#include "codegen/ptx/writer.h"

#include <algorithm>
#include <utility>

#include "ir/registers.h"

namespace quark::ptx {
namespace {

using ir::Type;

struct RegisterFile {
  std::string_view suffix;
  std::string_view prefix;
};
constexpr std::array<RegisterFile, 5> kFiles = {
    {{"pred", "%p"}, {"b16", "%h"}, {"b32", "%r"}, {"f32", "%f"}, {"b64", "%rd"}}};

size_t file_of(Type type) {
  switch (type) {
    case Type::kBool: return 0;
    case Type::kU8:
    case Type::kI8:
    case Type::kE4m3:
    case Type::kF16:
    case Type::kBf16: return 1;
    case Type::kF32: return 3;
    case Type::kGlobalPtr:
    case Type::kTensorMap: return 4;
    default: return 2;
  }
}

std::string immediate(Type type, uint32_t bits) {
  if (type == Type::kF32) return fmt::format("0f{:08X}", bits);
  return type == Type::kI32 ? std::to_string(static_cast<int32_t>(bits)) : std::to_string(bits);
}

}  // namespace

std::string_view arithmetic_suffix(Type type) {
  switch (type) {
    case Type::kI8: return "s8";
    case Type::kI32:
    case Type::kSharedPtr: return "s32";
    case Type::kGlobalPtr: return "s64";
    default: return name_of(type);
  }
}

std::string_view register_suffix(Type type) { return kFiles[file_of(type)].suffix; }

Writer::Writer(const ir::Kernel& kernel)
    : target_(kernel.target),
      registers_(ir::assign_registers(kernel)),
      names_(kernel.value_count),
      constants_(kernel.value_count),
      displacements_(kernel.value_count),
      chunks_(kernel.value_count) {}

std::string Writer::new_label() { return fmt::format("$L{}", label_count_++); }

void Writer::place_label(const std::string& label) { text_.append(label).append(":\n"); }

bool Writer::absorb(const ir::Op& op) {
  if (op.code == ir::OpCode::kConstant) {
    constants_[op.results[0].id] = static_cast<uint32_t>(op.attributes[0]);
    return true;
  }
  const std::optional<uint32_t> index =
      op.code == ir::OpCode::kOffset ? constant(op.operands[1]) : std::nullopt;
  if (!index) return false;
  Displaced moved = displaced(op.operands[0]);
  moved.bytes += static_cast<int32_t>(*index) * op.attributes[0];
  if (!std::in_range<int32_t>(moved.bytes)) return false;
  displacements_[op.results[0].id] = moved;
  return true;
}

Writer::Displaced Writer::displaced(ir::Value pointer) const {
  return displacements_[pointer.id].value_or(Displaced{pointer});
}

std::string Writer::chunk_of(ir::Value pointer) {
  if (!chunks_[pointer.id].empty()) return chunks_[pointer.id];
  std::string chunk = temporary(Type::kU32);
  if (const auto [base, bytes] = displaced(pointer); base.id != pointer.id && bytes % 16 == 0) {
    line("add.s32 {}, {}, {}", chunk, chunk_of(base), bytes / 16);
  } else {
    line("and.b32 {}, {}, 0x3FFFF", chunk, source(pointer));
    line("shr.u32 {0}, {0}, 4", chunk);
  }
  return chunk;
}

void Writer::note_chunk(const ir::Op& op) {
  constexpr int kRowBytes = 128;
  const ir::Value pointer = op.results[0];
  if (op.code == ir::OpCode::kSharedBuffer) {
    chunks_[pointer.id] = chunk_of(pointer);
  } else if (const int64_t scale = op.attributes[0]; scale % kRowBytes == 0) {
    chunks_[pointer.id] = temporary(Type::kU32);
    line("mad.lo.s32 {}, {}, {}, {}", chunks_[pointer.id], source_register(op.operands[1]),
         scale / 16, chunk_of(op.operands[0]));
  }
}

std::string Writer::temporary(Type type) {
  const size_t file = file_of(type);
  return fmt::format("{}{}", kFiles[file].prefix, register_counts_[file]++);
}

std::string Writer::destination(ir::Value value) {
  std::string& name = names_[registers_[value.id]];
  if (name.empty()) name = temporary(value.type);
  return name;
}

std::string Writer::source(ir::Value value) {
  if (const std::optional<uint32_t> bits = constant(value)) return immediate(value.type, *bits);
  if (!displacements_[value.id]) return destination(value);
  const auto [base, bytes] = displaced(value);
  std::string sum = temporary(value.type);
  line("add.{} {}, {}, {}", arithmetic_suffix(value.type), sum, destination(base), bytes);
  return sum;
}

std::string Writer::source_register(ir::Value value) {
  if (!constant(value)) return source(value);
  std::string name = temporary(value.type);
  line("mov.{} {}, {}", register_suffix(value.type), name, source(value));
  return name;
}

std::string Writer::address(ir::Value pointer) {
  const auto [base, bytes] = displaced(pointer);
  return bytes == 0 ? fmt::format("[{}]", destination(base))
                    : fmt::format("[{}+{}]", destination(base), bytes);
}

std::string Writer::guard(ir::Value condition) {
  return constant(condition) == 1U ? "" : fmt::format("@{} ", source_register(condition));
}

std::string Writer::destinations(std::span<const ir::Value> values) {
  std::string list;
  for (const ir::Value& value : values) list += (list.empty() ? "{" : ", ") + destination(value);
  return list + "}";
}

std::string Writer::sources(std::span<const ir::Value> values) {
  std::string list;
  for (const ir::Value& value : values)
    list += (list.empty() ? "{" : ", ") + source_register(value);
  return list + "}";
}

void Writer::copy(std::span<const ir::Value> to, std::span<const ir::Value> from) {
  std::vector<std::string> targets;
  targets.reserve(to.size());
  for (const ir::Value& value : to) targets.push_back(destination(value));
  std::vector<std::string> origins;
  for (size_t i = 0; i < from.size(); ++i) {
    std::string origin = source(from[i]);
    if (origin != targets[i] && std::ranges::find(targets, origin) != targets.end()) {
      const std::string saved = temporary(from[i].type);
      line("mov.{} {}, {}", register_suffix(from[i].type), saved, origin);
      origin = saved;
    }
    origins.push_back(origin);
  }
  for (size_t i = 0; i < from.size(); ++i) {
    if (origins[i] == targets[i]) continue;
    line("mov.{} {}, {}", register_suffix(to[i].type), targets[i], origins[i]);
  }
}

std::string Writer::finish() const {
  std::string declarations;
  for (size_t file = 0; file < kFiles.size(); ++file) {
    if (register_counts_[file] == 0) continue;
    declarations += fmt::format("  .reg .{} {}<{}>;\n", kFiles[file].suffix, kFiles[file].prefix,
                                register_counts_[file]);
  }
  return declarations + "\n" + text_;
}

}  // namespace quark::ptx
