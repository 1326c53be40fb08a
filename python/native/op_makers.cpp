#include "op_makers.h"

#include <nanobind/stl/optional.h>

#include <algorithm>

#include "core/check.h"
#include "ops/registry.h"
#include "quark/ops/copy.h"
#include "quark/ops/modulate.h"
#include "quark/ops/moe.h"

namespace quark::python {
namespace {

BoundOp make(const ops::OpType& type, const nb::kwargs& operands) {
  BoundOp bound{type.blank, type.submit};
  const ops::Signature signature = type.signature_of(bound.op);
  for (const auto& [key, given] : operands) {
    auto name = nb::cast<std::string_view>(key);
    if (name.ends_with('_')) name.remove_suffix(1);  // As in `from_`.
    const auto found = std::ranges::find(signature.fields, name, &ops::Field::name);
    ensure(found != signature.fields.end(), "{} has no field '{}'", signature.op, name);
    const auto assign = [&, value = given]<class T>(const T* referred) {
      T& field = *const_cast<T*>(referred);  // It is part of `bound`.
      if constexpr (std::same_as<T, bool>) {
        field = static_cast<bool>(nb::bool_(value));
      } else if (!nb::try_cast(value, field)) {
        fail("{}: '{}' cannot be {}", signature.op, name, nb::repr(value).c_str());
      }
    };
    std::visit(assign, found->value);
  }
  return bound;
}

BoundOp modulate_segments(const std::vector<BoundOp>& segments) {
  ops::ModulateSegments op;
  for (const BoundOp& each : segments) op.segments.push_back(std::any_cast<ops::Modulate>(each.op));
  return {op, [](Queue& queue, const std::any& own) {
            run(queue, std::any_cast<const ops::ModulateSegments&>(own));
          }};
}

nb::tuple describe(const ops::Field& field) {
  const ops::Rule rule(field.rule);
  nb::list terms;
  for (const auto& [name, broadcasts, divides] :
       rule.shape.value_or(std::vector<ops::Rule::Term>()))
    terms.append(nb::make_tuple(name, broadcasts, divides));
  const auto [kind, blank] = std::visit(
      []<class T>(const T* value) -> std::pair<const char*, nb::object> {
        if constexpr (std::same_as<T, Tensor>) return {"tensor", nb::none()};
        return {std::same_as<T, std::optional<int>> ? "int" : "float", nb::cast(*value)};
      },
      field.value);
  return nb::make_tuple(field.name, kind, blank, rule.words, terms);
}

}  // namespace

nb::dict op_makers() {
  nb::dict makers;
  for (const ops::OpType& type : ops::all_ops()) {
    makers[nb::cast(type.signature_of(type.blank).op)] =
        nb::cpp_function([&type](const nb::kwargs& operands) { return make(type, operands); });
  }
  makers["modulate_segments"] = nb::cpp_function(modulate_segments, nb::arg("segments"));
  return makers;
}

nb::dict op_signatures() {
  nb::dict signatures;
  for (const ops::OpType& type : ops::all_ops()) {
    const ops::Signature signature = type.signature_of(type.blank);
    if (signature.doc.empty()) continue;
    nb::list fields;
    for (const ops::Field& field : signature.fields) fields.append(describe(field));
    signatures[nb::cast(signature.op)] = nb::make_tuple(signature.doc, fields);
  }
  return signatures;
}

}  // namespace quark::python
