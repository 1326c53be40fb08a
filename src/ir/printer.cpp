#include "ir/printer.h"

#include <bit>

#include "core/format.h"

namespace quark::ir {
namespace {

std::string constant_text(const Op& op) {
  const auto bits = static_cast<uint32_t>(op.attributes[0]);
  switch (op.results[0].type) {
    case Type::kBool: return bits != 0 ? "true" : "false";
    case Type::kI32: return fmt::format("{}", static_cast<int32_t>(bits));
    case Type::kF32: return fmt::format("{}", std::bit_cast<float>(bits));
    default: return fmt::format("{:#x}", bits);
  }
}

std::string attributes_text(const Op& op) {
  if (op.code == OpCode::kConstant) return " " + constant_text(op);
  std::string text;
  const std::vector<std::string_view> names = words_of(info(op.code).attributes);
  for (size_t i = 0; i < names.size(); ++i) {
    const int64_t value = op.attributes.at(i);
    text += names[i] == "element" ? fmt::format(" element={}", name_of(static_cast<Type>(value)))
                                  : fmt::format(" {}={}", names[i], value);
  }
  return text;
}

class Printer {
 public:
  explicit Printer(const Kernel& kernel) : kernel_(kernel), numbers_(kernel.value_count, -1) {}

  std::string run() && {
    const Geometry& geometry = kernel_.geometry;
    line(0,
         fmt::format("kernel {} target={} blocks={}x{}x{} threads={} cluster={} shared_bytes={}",
                     kernel_.name, kernel_.target.name(),
                     kernel_.dynamic_blocks.value_or(geometry.blocks[0]).text(), geometry.blocks[1],
                     geometry.blocks[2], geometry.threads, geometry.cluster, kernel_.shared_bytes));
    for (size_t i = 0; i < kernel_.parameters.size(); ++i) {
      const auto& [name, dtype, map, number] = kernel_.parameters[i];
      const std::string mapped =
          map      ? fmt::format(" extents={} strides={} box={}", to_string(map->extents),
                                 to_string(map->strides), quark::to_string(map->box))
          : number ? " " + number->text()
                   : "";
      line(1, fmt::format("{} = parameter {} {}{}", define({kernel_.body.arguments[i]}), name,
                          name_of(dtype), mapped));
    }
    print_ops(kernel_.body, 1);
    return std::move(text_);
  }

 private:
  void line(size_t depth, const std::string& text) {
    text_.append(2 * depth, ' ').append(text).append("\n");
  }

  std::string define(const Values& values) {
    std::string text;
    for (const Value& value : values) {
      numbers_[value.id] = defined_++;
      text += fmt::format("{}%{}: {}", text.empty() ? "" : ", ", numbers_[value.id],
                          name_of(value.type));
    }
    return text;
  }

  std::string use(const Values& values) const {
    std::string text;
    for (const Value& value : values) {
      text += fmt::format("{} %{}", text.empty() ? "" : ",", numbers_[value.id]);
    }
    return text;
  }

  void print_ops(const Region& region, size_t depth) {
    for (const Op& op : region.ops) {
      const std::string results = op.results.empty() ? "" : define(op.results) + " = ";
      std::string head = fmt::format("{}{}{}{}", results, info(op.code).name, use(op.operands),
                                     attributes_text(op));
      for (const Region& inner : op.regions) {
        if (!inner.arguments.empty()) head += " (" + define(inner.arguments) + ")";
        line(depth, head + " {");
        print_ops(inner, depth + 1);
        head = "}";
      }
      line(depth, head);
    }
    if (!region.yields.empty()) line(depth, "yield" + use(region.yields));
  }

  const Kernel& kernel_;
  std::vector<int> numbers_;
  int defined_ = 0;
  std::string text_;
};

}  // namespace

std::string print(const Kernel& kernel) { return Printer(kernel).run(); }

}  // namespace quark::ir
