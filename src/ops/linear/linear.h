#pragma once

#include "ops/validate.h"
#include "quark/ops/linear.h"

namespace quark::ops::detail {

Signature signature_of(const Mlp& op);

/// An MLP's two GEMMs, with scratch memory for `rows` hidden rows between them. Making them may
/// submit the rounding of the input.
struct MlpGemms {
  MlpGemms(Queue& queue, const Validator& check, const Mlp& op, int64_t rows);

  Linear up;
  Linear down;
};

}  // namespace quark::ops::detail
