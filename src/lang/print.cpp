#include "quark/lang/print.h"

#include "lang/kernel.h"

namespace quark::lang {

void detail::print(const Format& format, std::vector<ir::Value> values) {
  for (ir::Value& value : values) {
    if (value.type == Bool::kType) value = select(Bool(value), I32(1), 0).ir();
  }
  constexpr std::string_view kGap = "{}";
  std::vector<std::string> pieces;
  std::string_view rest = format.text;
  for (size_t gap = 0; (gap = rest.find(kGap)) != std::string_view::npos;) {
    pieces.emplace_back(rest.substr(0, gap));
    rest.remove_prefix(gap + kGap.size());
  }
  pieces.emplace_back(rest);

  auto& formats = builder().kernel().formats;
  formats.push_back(std::move(pieces));
  emit(ir::OpCode::kPrint, std::move(values), {}, {std::ssize(formats) - 1}, format.where);
}

}  // namespace quark::lang
