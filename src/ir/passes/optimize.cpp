#include "ir/passes.h"
#include "ir/verifier.h"

namespace quark::ir {

void optimize(Kernel& kernel) {
  verify(kernel);
  fold_constants(kernel);
  merge_common_subexpressions(kernel);
  remove_dead_code(kernel);
  place_shared_memory(kernel);
  verify(kernel);
}

}  // namespace quark::ir
