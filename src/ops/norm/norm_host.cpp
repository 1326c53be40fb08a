#include <algorithm>
#include <vector>

#include "core/parallel.h"
#include "ops/host/rows.h"
#include "ops/host/simd.h"
#include "ops/norm/norm.h"

namespace quark::ops::detail {

void compute_on_host(const RmsNorm& op) {
  constexpr int64_t kRowsPerTask = 16;
  const int64_t m = op.x.extent(0);
  const int64_t n = op.x.extent(1);
  parallel_for(ceil_div(m, kRowsPerTask), [&](int64_t task) {
    std::vector<float> values(n);
    for (int64_t row = task * kRowsPerTask; row < std::min(m, (task + 1) * kRowsPerTask); ++row) {
      host::load(values, op.x, row);
      host::scale(values, host::rms_factor(host::sum_of_squares(values), n));
      if (op.scale) host::multiply(values, host::group_at(op.scale, row, m));
      if (op.shift) host::add(values, host::group_at(op.shift, row, m));
      host::activate(values, op.activation);
      host::store(values, op.out, row);
    }
  });
}

}  // namespace quark::ops::detail
