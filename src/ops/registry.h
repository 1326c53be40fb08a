// The ops that other languages can call. A family is a folder of src/ops with a <family>_cases.cpp,
// and it defines `add_<family>_ops(OpList&)` and `add_<family>_cases(CaseList&)`.
#pragma once

#include <any>
#include <functional>
#include <vector>

#include "ops/signature.h"

namespace quark::ops {

/// The functions take an op of one type.
struct OpType {
  std::any blank;
  std::function<Signature(const std::any&)> signature_of;
  void (*submit)(Queue&, const std::any&);
};

struct OpList {
  template <class Op>
  void add(Signature (*signature_of)(const Op&)) {
    types.push_back(
        {Op(), [=](const std::any& op) { return signature_of(std::any_cast<const Op&>(op)); },
         [](Queue& queue, const std::any& op) { run(queue, std::any_cast<const Op&>(op)); }});
  }

  std::vector<OpType> types;
};

const std::vector<OpType>& all_ops();

}  // namespace quark::ops
