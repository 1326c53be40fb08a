#include "ir/builder.h"

#include <utility>

#include "core/format.h"

namespace quark::ir {

Builder::Builder(std::string name, const Target& target)
    : kernel_{.name = std::move(name), .target = target} {}

Value Builder::add_parameter(Parameter parameter) {
  const Type number = parameter.dtype == DType::kF32 ? Type::kF32 : Type::kI32;
  const Type tensor = parameter.map ? Type::kTensorMap : Type::kGlobalPtr;
  const Value value = new_values({parameter.number ? number : tensor}).front();
  kernel_.parameters.push_back(std::move(parameter));
  kernel_.body.arguments.push_back(value);
  return value;
}

Values Builder::emit(OpCode code, Values operands, const std::vector<Type>& result_types,
                     Attributes attributes, std::vector<Region> regions,
                     std::source_location location) {
  Values results = new_values(result_types);
  append({code, std::move(operands), results, attributes, std::move(regions),
          origin_.value_or(location)});
  return results;
}

void Builder::append(Op op) {
  (open_regions_.empty() ? kernel_.body : open_regions_.back()).ops.push_back(std::move(op));
}

Region Builder::region(const std::vector<Type>& argument_types,
                       const std::function<Values(const Values&)>& body) {
  return close_region(body(open_region(argument_types)));
}

Values Builder::open_region(const std::vector<Type>& argument_types) {
  return open_regions_.emplace_back(Region{.arguments = new_values(argument_types)}).arguments;
}

Region Builder::close_region(Values yields) {
  Region closed = std::move(open_regions_.back());
  open_regions_.pop_back();
  closed.yields = std::move(yields);
  return closed;
}

std::string Builder::describe(std::source_location where) const {
  const SourceLine source = origin_.value_or(where);
  return fmt::format("kernel '{}' ({}:{})", kernel_.name, source.file, source.line);
}

Values Builder::new_values(const std::vector<Type>& types) {
  Values values;
  values.reserve(types.size());
  for (const Type type : types) values.push_back({kernel_.value_count++, type});
  return values;
}

}  // namespace quark::ir
