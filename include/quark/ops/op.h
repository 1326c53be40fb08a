// What all ops share. An op is a struct of operands, which `Runtime::run` takes.
//
// A tensor is of any float type unless its comment names one, and its last axis is dense.
// Arithmetic is in f32. An operand shaped [G, N] has a row for each of G equal groups of M rows.
// An operand that does not fit is an `InputError`, and empty ones are fine.
#pragma once

#include "quark/ops/activation.h"
#include "quark/runtime/tensor.h"

namespace quark {
class Queue;
}
