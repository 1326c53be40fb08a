#include <bit>
#include <numbers>

#include "kernels/attention/attention.h"
#include "ops/attention/attention.h"
#include "ops/define.h"

namespace quark::ops {
namespace {

void attention_kernel(const Arguments& given, const AttentionPlan& plan) {
  attention(plan,
            {given["queries"], given["keys"], given["values"], given["block_table"],
             given["lengths"], given.scalar("log2_scale"), given.integer("window"),
             given["upcoming"], given["out"], given["out_scale"], given["out_block_scales"],
             given["out_squares"], given["parts"], given["statistics"], given.scalar("out_gain")});
}

void merge_kernel(const Arguments& arguments, const int& most_parts) {
  merge_parts({.log2_scale = arguments.scalar("log2_scale"),
               .out = arguments["out"],
               .parts = arguments["parts"],
               .statistics = arguments["statistics"]},
              most_parts);
}

AttentionProblem problem_of(const Attention& op) {
  const auto narrow = [](int64_t extent) { return static_cast<int>(extent); };
  const int capacity = narrow(op.capacity());
  const float scale = op.scale_or_default();
  AttentionProblem problem{
      {narrow(op.queries.extent(0)), narrow(op.queries.extent(1)), capacity, op.window}};
  problem.heads = narrow(op.queries.extent(2));
  problem.key_heads = narrow(op.keys.extent(2));
  problem.size = narrow(op.queries.extent(3));
  problem.page = op.block_table ? narrow(op.keys.extent(1)) : 0;
  problem.source = op.is_bounded    ? KeySource::kFrames
                   : op.block_table ? KeySource::kPages
                                    : KeySource::kDense;
  problem.counts_pages = op.has_frames;
  problem.causal = op.causal;
  problem.has_window = op.window > 0 && op.window < capacity;
  problem.has_boxes = op.is_bounded || (!op.block_table && !op.lengths &&
                                        (!problem.has_window || problem.tokens >= capacity));
  problem.is_bounded = op.is_bounded;
  problem.scale_sign = scale > 0 ? 1 : scale < 0 ? -1 : 0;
  problem.has_scores_in_octaves = op.is_bounded && scale == std::numbers::ln2_v<float>;
  problem.keys = op.keys.dtype();
  problem.values = op.values.dtype();
  problem.fresh_pages = op.fresh_pages;
  problem.scales_blocks = static_cast<bool>(op.out_block_scales);
  return problem;
}

}  // namespace

void detail::launch_kernel(Queue& queue, const Attention& op) {
  const AttentionProblem problem = problem_of(op);
  AttentionProblem typical = problem;
  if (!op.is_bounded) {
    typical.tokens = size_class(queue, problem.tokens);
    typical.capacity = size_class(queue, problem.capacity);
  }
  int count = 1;
  const AttentionPlan plan = AttentionPlan::choose(typical, target_of(queue), count);
  const int64_t rows = int64_t{problem.sequences} * problem.tokens * problem.heads;
  const Tensor parts =
      count > 1 ? queue.scratch(DType::kF32, {count, rows, problem.size}) : Tensor();
  const Tensor statistics = count > 1 ? queue.scratch(DType::kF32, {rows, count, 2}) : Tensor();
  const float log2_scale =
      problem.scale_sign == 0
          ? 1
          : static_cast<float>(std::abs(op.scale_or_default()) / std::numbers::ln2);

  // "M" marks what is dynamic: all but a pool's size and the heads.
  const Signature results{"merge_attention",
                          {{"log2_scale", log2_scale},
                           {"out", op.out, "[M, M]"},
                           {"parts", parts, "[M, M]"},
                           {"statistics", statistics, "[M, M]"}}};
  const std::string_view cache = op.block_table ? "" : "[M, M]";
  launch(queue,
         Signature(results)
             .named("attention")
             .with({{"queries", op.queries, "[M, M]"},
                    {"keys", op.keys, cache},
                    {"values", op.values, cache},
                    {"block_table", op.block_table, "[M, M]"},
                    {"lengths", op.lengths, "[M]"},
                    {"window", op.window},
                    {"out_gain", op.out_gain},
                    {"out_scale", op.out_scale},
                    {"out_block_scales", op.out_block_scales},
                    {"out_squares", op.out_squares},
                    {"upcoming", op.upcoming}}),
         attention_kernel, plan, problem.summary());
  // Two kernels for each doubling of the parts.
  const auto step =
      static_cast<int>(std::max(1U, std::bit_floor(static_cast<unsigned>(count)) / 2));
  if (count > 1) launch(queue, results, merge_kernel, round_up(count, step));
}

}  // namespace quark::ops
