#pragma once

#include "ops/activation.h"
#include "quark/ops/copy.h"
#include "runtime/stream.h"

namespace quark::ops {

/// `Number` is a host's or a kernel's.
template <class Number>
Number apply(Operator op, Number a, Number b) {
  if (op == Operator::kAdd) return a + b;
  if (op == Operator::kSubtract) return a - b;
  return op == Operator::kMultiply ? a * b : a / b;
}

namespace detail {
void compute_on_host(const Copy& op);
void compute_on_host(const Combine& op);
void compute_on_host(const CopyRows& op);
}  // namespace detail

}  // namespace quark::ops
