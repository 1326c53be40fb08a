#include "ops/attention/kernels.h"

namespace quark::ops {

void detail::launch_kernel(Queue& queue, const Attention& op) {
  const auto problem = attention::Problem::of(op);
  const bool has_wgmma = target_of(queue).has(ir::Capability::kWarpgroupMatrix);
  const bool suits_wgmma =
      problem.head_size == 64 && (problem.keys == DType::kBf16 || problem.fp8());
  const auto launch_form =
      has_wgmma && suits_wgmma ? attention::launch_warpgroup_kernel : attention::launch_warp_kernel;
  launch_form(queue, problem,
              {{"queries", op.queries},
               {"keys", op.keys},
               {"values", op.values},
               {"segments", op.segments},
               {"out", op.out},
               {"out_block_scales", op.out_block_scales},
               {"out_squares", op.out_squares},
               {"upcoming", op.upcoming}});
}

}  // namespace quark::ops
