#include "ops/registry.h"

#include "op_families.h"

namespace quark::ops {

#define QUARK_DECLARE(family) void add_##family##_ops(OpList& list);
QUARK_OP_FAMILIES(QUARK_DECLARE)

const std::vector<OpType>& all_ops() {
  static const std::vector<OpType> types = [] {
    OpList list;
#define QUARK_ADD(family) add_##family##_ops(list);
    QUARK_OP_FAMILIES(QUARK_ADD)
    return list.types;
  }();
  return types;
}

}  // namespace quark::ops
