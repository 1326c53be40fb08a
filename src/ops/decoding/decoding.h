#pragma once

#include "ops/define.h"
#include "quark/ops/decoding.h"

namespace quark::ops::detail {

Signature signature_of(const Embedding& op);
Signature signature_of(const TopK& op);
Signature signature_of(const Argmax& op);
Signature signature_of(const Sample& op);

/// Refuses rows in which `Ranked` cannot name each column.
void check_columns(const Validator& check);

}  // namespace quark::ops::detail
