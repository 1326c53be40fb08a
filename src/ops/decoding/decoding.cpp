#include "ops/decoding/decoding.h"

#include "kernels/rows/ranked.h"

namespace quark::ops {

void detail::check_columns(const Validator& check) {
  check.that(check["N"] > 0 && check["N"] <= Ranked::kMostColumns,
             "rows must have 1 to {} columns, but got {}", Ranked::kMostColumns, check["N"]);
}

void add_decoding_ops(OpList& list) {
  list.add<Embedding>(detail::signature_of);
  list.add<TopK>(detail::signature_of);
  list.add<Argmax>(detail::signature_of);
  list.add<Sample>(detail::signature_of);
}

}  // namespace quark::ops
