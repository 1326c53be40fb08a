#include "ops/registry.h"

#include <algorithm>

#include "core/check.h"
#include "op_families.h"
#include "ops/cases/case.h"

namespace quark::ops {

#define QUARK_DECLARE(family)            \
  void add_##family##_ops(OpList& list); \
  void add_##family##_cases(CaseList& list);
QUARK_OP_FAMILIES(QUARK_DECLARE)

const std::vector<OpType>& all_ops() {
  static const std::vector<OpType> types = [] {
    OpList list;
#define QUARK_ADD_OPS(family) add_##family##_ops(list);
    QUARK_OP_FAMILIES(QUARK_ADD_OPS)
    return list.types;
  }();
  return types;
}

const std::vector<Case>& all_cases() {
  static const std::vector<Case> cases = [] {
    CaseList list;
#define QUARK_ADD(family)         \
  list.has_static_shapes = false; \
  add_##family##_cases(list);
    QUARK_OP_FAMILIES(QUARK_ADD)
    return std::move(list).take();
  }();
  return cases;
}

const Case& find_case(std::string_view name) {
  const auto found = std::ranges::find(all_cases(), name, &Case::name);
  require(found != all_cases().end(), "there is no case named '{}'", name);
  return *found;
}

}  // namespace quark::ops
