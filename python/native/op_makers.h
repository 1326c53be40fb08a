// Ops are made from keywords, which are the names of their structs' fields.
#pragma once

#include <nanobind/stl/optional.h>

#include <any>
#include <string>
#include <tuple>

#include "bindings.h"
#include "core/check.h"
#include "quark/ops/runtime.h"

namespace quark::python {

struct BoundOp {
  std::any op;
  void (*submit_as_own_type)(Queue&, const std::any&);

  template <class Op>
  static BoundOp of(const Op& op) {
    return {op, [](Queue& queue, const std::any& own) {
              ops::submit(queue, std::any_cast<const Op&>(own));
            }};
  }
  void submit(Queue& queue) const { submit_as_own_type(queue, op); }
};

/// What a call gives for one field. The value may be missing.
struct Given {
  std::string_view name;
  nb::handle value;

  template <class Field>
  void assign_to(Field& field, const char* op) const {
    if (!value) return;
    if constexpr (std::same_as<Field, bool>) {
      field = static_cast<bool>(nb::bool_(value));
    } else if (!nb::try_cast(value, field)) {
      fail("{}: '{}' cannot be {}", op, name, nb::repr(value).c_str());
    }
  }
};

/// For the fields named in "a, b, c".
std::vector<Given> in_order(const nb::kwargs& operands, std::string_view fields);

/// Adds the op to `makers`, with those of its fields.
#define QUARK_BIND(name, Op, ...)                                                            \
  makers[name] = nb::cpp_function([](const nb::kwargs& operands) {                           \
    struct Access : ops::Op {                                                                \
      auto fields() { return std::tie(__VA_ARGS__); }                                        \
    } op{};                                                                                  \
    const std::vector<Given> given = in_order(operands, #__VA_ARGS__);                       \
    auto next = given.begin();                                                               \
    std::apply([&](auto&... field) { (next++->assign_to(field, name), ...); }, op.fields()); \
    return BoundOp::of<ops::Op>(op);                                                         \
  })

nb::dict op_makers();

}  // namespace quark::python
