#include "ops/sequence_attention/kernels.h"

#include <numbers>

#include "core/check.h"
#include "ops/sequence_attention/sequence_attention.h"

namespace quark::ops {

using sequence::Problem;

Problem Problem::of(const SequenceAttention& op) {
  const auto narrow = [](int64_t extent) { return static_cast<int>(extent); };
  const int capacity = narrow(detail::capacity_of(op));
  return {narrow(op.queries.extent(0)),
          narrow(op.queries.extent(1)),
          narrow(op.queries.extent(2)),
          narrow(op.keys.extent(2)),
          narrow(op.queries.extent(3)),
          capacity,
          op.causal,
          op.window < capacity ? op.window : 0,
          detail::scale_of(op) * std::numbers::log2e_v<float>};
}

std::string Problem::name() const {
  return fmt::format("sequence_attention {}x{}x{} {}/{}x{}{}", sequences, tokens, keys_for(tokens),
                     heads, key_heads, size, causal ? " causal" : "");
}

Summary Problem::summary() const {
  const double keys = keys_for(tokens);
  const double seen = std::min<double>(keys_for(0), causal ? keys - (tokens - 1) / 2.0 : keys);
  return {name(),
          {.flops = 4.0 * sequences * tokens * heads * size * seen,
           .bytes = 4.0 * sequences * size * (keys * key_heads + 1.0 * tokens * heads)}};
}

void detail::launch_kernel(Queue& queue, const SequenceAttention& op) {
  const Problem problem = Problem::of(op);
  // TMA loads would read past a sequence's length, where anything may lie.
  const bool suits_wgmma = target_of(queue).has(ir::Capability::kWgmma) && problem.tokens >= 64 &&
                           problem.size >= 64 && problem.size <= 256 && problem.capacity > 0 &&
                           !op.block_table && !op.lengths &&
                           (problem.window == 0 || problem.tokens >= problem.capacity);
  (suits_wgmma ? sequence::launch_warpgroup_kernel : sequence::launch_warp_kernel)(queue, problem,
                                                                                   op);
}

}  // namespace quark::ops
