#include "ops/signature.h"

#include <algorithm>

#include "ir/ops.h"

namespace quark::ops {

Rule::Rule(std::string_view text) : words(ir::words_of(text.substr(0, text.find('[')))) {
  const size_t opening = text.find('[');
  if (opening == std::string_view::npos) return;
  shape.emplace();
  for (size_t first = opening + 1; first < text.size();) {
    const size_t end = text.find_first_of(",]", first);
    const std::vector<std::string_view> parts = ir::words_of(text.substr(first, end - first));
    const bool broadcasts = parts.size() == 3 && parts[1] == "or" && parts[2] == "1";
    const bool divides = parts.size() == 3 && parts[0] == "groups" && parts[1] == "of";
    ensure(end != std::string_view::npos && (parts.size() == 1 || broadcasts || divides),
           "cannot read the shape in the rule '{}'", text);
    shape->push_back({divides ? parts[2] : parts[0], broadcasts, divides});
    first = end + 1;
  }
}

bool Rule::has(std::string_view word) const { return std::ranges::count(words, word) > 0; }

Signature Signature::with(const std::vector<Field>& more) && {
  for (const Field& field : more) {
    const auto found = std::ranges::find(fields, field.name, &Field::name);
    if (found == fields.end()) {
      fields.push_back(field);
    } else {
      *found = field;
    }
  }
  return std::move(*this);
}

Signature Signature::named(std::string_view other) && {
  op = other;
  return std::move(*this);
}

const Field& Signature::operator[](std::string_view name) const {
  const auto found = std::ranges::find(fields, name, &Field::name);
  require<KernelError>(found != fields.end(), "{}: the launch has no tensor named '{}'", op, name);
  return *found;
}

}  // namespace quark::ops
