#include "ops/moe/moe.h"

#include "ops/dispatch.h"
#include "ops/linear/linear.h"
#include "ops/rows/reduce.h"
#include "ops/rows/validate.h"
#include "quark/ops/softmax.h"

namespace quark::ops {
namespace {

using enum DType;

void check_counts(const Validator& check, int64_t top_k, int64_t experts) {
  check.that(top_k >= 1 && top_k <= experts && experts <= kMostExperts,
             "needs 1 <= k <= experts <= {}, but got k = {} and {} experts", kMostExperts, top_k,
             experts);
}

Tensor summed_probabilities(Queue& queue, const Tensor& logits) {
  const Tensor probabilities = queue.scratch(kF32, logits.shape());
  Tensor sums = queue.scratch(kF32, {1, logits.extent(1)});
  run(queue, Softmax{logits, probabilities});
  run(queue, ColumnTotals{probabilities, sums, /*only_finite=*/true});
  return sums;
}

}  // namespace

void run(Queue& queue, const Route& op) {
  const RowValidator check("moe_router", queue.device(), "logits", op.logits);
  check.required("experts", op.experts).type(kI32).shape({check.rows, kAny}).contiguous();
  check.required("weights", op.weights).type(kF32).shape(op.experts.shape()).contiguous();
  check_counts(check, op.experts.extent(1), check.columns);
  if (check.is_empty()) return;

  const bool is_shared = op.routing == Routing::kSharedExperts;
  dispatch(queue,
           detail::TopExperts{op, is_shared ? summed_probabilities(queue, op.logits) : op.logits},
           detail::compute_on_host, detail::launch_kernel);
  if (const detail::Rebalance again{op};
      op.routing == Routing::kBalanced && again.capacity() < check.rows)
    dispatch(queue, again, detail::compute_on_host, detail::launch_kernel);
}

// Most experts then fit in one group, so their weights are read once.
Shape GroupByExpert::groups_shape(int64_t assignments, int count) {
  const int64_t mean = assignments / std::max(count, 1);
  const int rows = mean <= 20 ? 32 : mean <= 48 ? 64 : 128;
  return {detail::first_group<int64_t>(count, assignments, rows), 1 + rows};
}

void run(Queue& queue, const GroupByExpert& op) {
  const Validator check("moe_groups", queue.device(), /*allows_empty=*/true);
  check.required("experts", op.experts).type(kI32).shape({kAny, kAny}).contiguous();
  check_counts(check, op.experts.extent(1), op.count);
  check.required("groups", op.groups)
      .type(kI32)
      .shape(GroupByExpert::groups_shape(op.experts.element_count(), op.count))
      .contiguous();

  if (op.experts.extent(0) > 0) dispatch(queue, op, detail::compute_on_host, detail::launch_kernel);
}

void run(Queue& queue, const ExpertLinear& op) {
  const Validator check("expert_linear", queue.device(), /*allows_empty=*/true);
  check.required("weight", op.weight).shape({kAny, kAny, kAny});
  check.required("out", op.out).shape({kAny, kAny});
  check.required("a", op.a).shape({kAny, kAny}).divides_rows(op.out.extent(0));
  check.required("groups", op.groups)
      .type(kI32)
      .shape(GroupByExpert::groups_shape(op.out.extent(0), static_cast<int>(op.weight.extent(0))))
      .contiguous();
  detail::run_linear(queue, "expert_linear", {op, op.groups});
}

void run(Queue& queue, const MixExperts& op) {
  const RowValidator check("moe_reduce", queue.device(), "out", op.out);
  check.required("weights", op.weights).type(kF32).shape({check.rows, kAny}).contiguous(1);
  check.that(op.weights.extent(1) > 0, "'weights' must have columns, but got {}",
             to_string(op.weights));
  check.required("terms", op.terms)
      .any_float()
      .shape({op.weights.element_count(), check.columns})
      .contiguous(1);
  check.optional("experts", op.experts).type(kI32).shape(op.weights.shape()).contiguous(1);
  check.groups("gate", op.gate);
  check.optional_matrix("residual", op.residual);

  if (!check.is_empty()) dispatch(queue, op, detail::compute_on_host, detail::launch_kernel);
}

void run(Queue& queue, const Experts& op) {
  const RowValidator check("experts", queue.device(), "x", op.x);
  check.required("experts", op.experts).type(kI32).shape({check.rows, kAny});
  check.required("weights", op.weights).type(kF32).shape(op.experts.shape());
  check.required("up_weight", op.up_weight).shape({kAny, kAny, check.columns});
  check.required("down_weight", op.down_weight).shape({op.up_weight.extent(0), kAny, kAny});
  const int64_t assignments = op.experts.element_count();
  const int count = static_cast<int>(op.up_weight.extent(0));
  auto [up, down] = detail::MlpProducts(queue, "experts", op, assignments);
  const DType half = op.x.dtype() == kF16 ? kF16 : kBf16;
  down.out =
      queue.scratch(queue.device().activation_type(half), {assignments, op.down_weight.extent(1)});
  const Tensor groups = queue.scratch(kI32, GroupByExpert::groups_shape(assignments, count));

  run(queue, GroupByExpert{op.experts, count, groups});
  run(queue, ExpertLinear{up, groups});
  run(queue, ExpertLinear{down, groups});
  run(queue, MixExperts{down.out, op.weights, op.experts, op.gate, op.residual, op.out, count});
}

void run(Queue& queue, const Moe& op) {
  const RowValidator check("moe", queue.device(), "x", op.x);
  check.required("up_weight", op.up_weight).shape({kAny, kAny, check.columns});
  const int64_t count = op.up_weight.extent(0);
  check.required("router", op.router).shape({count, check.columns}).weight_for(op.x);
  check.required("x", op.x).narrow_float().aligned_rows();
  check_counts(check, op.top_k, count);
  if (check.is_empty()) return;

  // A kernel makes columns in eights, and takes the rows that its weight lacks for zeros.
  const Tensor logits =
      queue.scratch(kF32, {check.rows, queue.device().info().target ? round_up(count, 8) : count});
  const Route route{.logits = logits.slice(1, 0, count),
                    .routing = op.routing,
                    .experts = queue.scratch(kI32, {check.rows, op.top_k}),
                    .weights = queue.scratch(kF32, {check.rows, op.top_k})};
  const Linear scoring{.a = op.x,
                       .weight = op.router,
                       .a_scale = op.x.dtype() == kE4m3 ? op.x_scale : Tensor(),
                       .constant_weight = op.constant_weights,
                       .out = logits};
  dispatch(queue, detail::RoutedLinear{scoring}, detail::compute_on_host, detail::launch_kernel);
  run(queue, route);
  run(queue, Experts{op, route.experts, route.weights});
}

int64_t moe_scratch_bytes(const Device& device, int64_t tokens, int64_t width, int64_t hidden,
                          int64_t experts, int64_t top_k) {
  constexpr int64_t kTensors = 9;
  const int64_t assignments = tokens * top_k;
  const int64_t groups = (experts + assignments / 32) * 33 + experts * 96;
  const int64_t words = (2 * tokens + 1) * round_up(experts, 8) + 2 * assignments + groups;
  const int half = size_of(device.activation_type(kBf16));
  return 4 * words + tokens * width + half * assignments * (round_up(hidden, 128) + width) +
         256 * kTensors;
}

}  // namespace quark::ops
