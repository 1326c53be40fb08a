#include "ops/attention/kernels.h"

namespace quark::ops {
namespace {

auto* form_for(const attention::Problem& problem, const ir::Target& target) {
  if (target.has(ir::Capability::kSimdMatrix)) return attention::launch_simd_kernel;
  const bool suits_wgmma = target.has(ir::Capability::kWarpgroupMatrix) &&
                           problem.head_size == 64 &&
                           (problem.keys == DType::kBf16 || problem.fp8());
  return suits_wgmma ? attention::launch_warpgroup_kernel : attention::launch_warp_kernel;
}

}  // namespace

void detail::launch_kernel(Queue& queue, const Attention& op) {
  const auto problem = attention::Problem::of(op);
  const auto launch_form = form_for(problem, target_of(queue));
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
