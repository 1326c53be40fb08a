#include "ops/attention/kernels.h"
#include "quark/lang/threads.h"
#include "quark/ops/sequence_attention.h"

namespace quark::ops {
namespace {

auto* form_for(const attention::Problem& problem, const ir::Target& target) {
  if (target.has(ir::Capability::kSimdgroupMatrix)) return attention::launch_simd_kernel;
  const bool suits_wgmma = target.has(ir::Capability::kWgmma) && problem.head_size == 64 &&
                           (problem.keys == DType::kBf16 || problem.fp8());
  return suits_wgmma ? attention::launch_warpgroup_kernel : attention::launch_warp_kernel;
}

void key_counts_kernel(const Arguments& arguments, const int& tokens) {
  const lang::Argument segments = arguments["segments"];
  lang::for_each_item(segments.extent(0), [&](lang::I32 world) {
    const lang::I32 pages = load_int(segments.input().advanced(world, segments.stride(0)));
    store_int(arguments["counts"].output() + world,
              min(max(pages, 0), segments.extent(1) - 1) * tokens);
  });
}

/// A world is a sequence, and its pages are blocks.
void attend_as_sequences(Queue& queue, const Attention& op, const attention::Problem& problem) {
  const Tensor lengths = queue.scratch(DType::kI32, {problem.worlds});
  launch(queue, "key_counts", key_counts_kernel, problem.tokens,
         {{"segments", op.segments}, {"counts", lengths}});
  const Shape heads = {problem.worlds, problem.tokens, problem.key_heads * problem.group,
                       problem.head_size};
  run(queue, SequenceAttention{.queries = op.queries.reshape(heads),
                               .keys = op.keys.permute({0, 2, 1, 3}),
                               .values = op.values.permute({0, 2, 1, 3}),
                               .block_table = op.segments.slice(1, 1, op.segments.extent(1)),
                               .lengths = lengths,
                               .scale = static_cast<float>(op.scale),
                               .out = op.out.reshape(heads)});
}

}  // namespace

void detail::launch_kernel(Queue& queue, const Attention& op) {
  const auto problem = attention::Problem::of(op);
  if (op.keeps_maximum && target_of(queue).has(ir::Capability::kMmaSync))
    return attend_as_sequences(queue, op, problem);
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
