#include "codegen/msl/writer.h"

#include <algorithm>

namespace quark::msl {

using ir::Type;

std::string_view type_name(Type type) {
  switch (type) {
    case Type::kBool: return "bool";
    case Type::kF32: return "float";
    case Type::kGlobalPtr: return "device uchar*";
    case Type::kSharedPtr: return "threadgroup uchar*";
    default: return size_of(type) == 1 ? "uchar" : size_of(type) == 2 ? "ushort" : "uint";
  }
}

void Writer::indented(const std::function<void()>& write) {
  ++depth_;
  write();
  --depth_;
}

std::string Writer::with_sign(ir::Value value) const {
  return value.type == Type::kI32 ? fmt::format("int({})", (*this)[value]) : (*this)[value];
}

std::string Writer::list(std::span<const ir::Value> values) const {
  std::string text;
  for (const ir::Value value : values) text += (text.empty() ? "" : ", ") + (*this)[value];
  return text;
}

std::string Writer::temporary(std::string_view type, std::string_view expression) {
  std::string name = new_name();
  line("{} {} = {};", type, name, expression);
  return name;
}

void Writer::assign(std::span<const ir::Value> to, std::span<const ir::Value> from) {
  std::vector<std::string> sources;
  for (size_t i = 0; i < to.size(); ++i) {
    const std::string& source = (*this)[from[i]];
    const bool is_overwritten = std::ranges::any_of(
        to.first(i), [&](const ir::Value earlier) { return (*this)[earlier] == source; });
    sources.push_back(is_overwritten ? temporary(type_name(from[i].type), source) : source);
  }
  for (size_t i = 0; i < to.size(); ++i) {
    if ((*this)[to[i]] != sources[i]) line("{} = {};", (*this)[to[i]], sources[i]);
  }
}

std::string_view Writer::use(const Helper& helper) {
  helpers_.emplace(helper.name, helper.definition);
  return helper.name;
}

std::string Writer::helpers() const {
  std::string text;
  for (const auto& [name, definition] : helpers_) text.append(definition) += '\n';
  return text;
}

}  // namespace quark::msl
