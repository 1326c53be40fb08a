#include <algorithm>

#include "core/check.h"
#include "ops/cases/case.h"

// A family registers here. Its `add_<family>_cases` is in <family>/<family>_cases.cpp.
#define QUARK_OP_FAMILIES(X) \
  X(attention)               \
  X(conv)                    \
  X(copy)                    \
  X(frames)                  \
  X(gemm)                    \
  X(layout)                  \
  X(linear)                  \
  X(modulate)                \
  X(moe)                     \
  X(noise)                   \
  X(norm)                    \
  X(nvfp4)                   \
  X(pages)                   \
  X(pixels)                  \
  X(qkv)                     \
  X(sequence_attention)      \
  X(quantize)                \
  X(softmax)                 \
  X(split_qkv)

namespace quark::ops {

#define QUARK_DECLARE(family) void add_##family##_cases(CaseList& list);
QUARK_OP_FAMILIES(QUARK_DECLARE)

const std::vector<Case>& all_cases() {
  static const std::vector<Case> cases = [] {
    CaseList list;
#define QUARK_ADD(family) add_##family##_cases(list);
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
