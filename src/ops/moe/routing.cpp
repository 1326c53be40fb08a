// Choosing experts. In kernels, a warp takes a token, and lane l holds its scores of the experts l,
// l + 32 and so on.
#include <bit>
#include <numbers>

#include "ops/define.h"
#include "ops/moe/moe.h"

namespace quark::ops {
namespace {

using host::Row;

Row logits_of(const Tensor& logits, int64_t token, int64_t tokens) {
  return host::row_of(logits, token, tokens).apply([](float logit) {
    return std::fmax(logit, std::numeric_limits<float>::lowest());
  });
}

bool has_softmax(const Tensor& logits, int64_t token) {
  const Row row = host::row_of(logits, token, logits.extent(0));
  return std::ranges::none_of(row, [](float x) { return std::isnan(x); }) &&
         std::isfinite(row.max());
}

std::vector<int32_t> best_first(const Row& scores) {
  std::vector<int32_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int32_t expert) { return scores[expert]; });
  return order;
}

/// The score of an expert that cannot be had. No logit is as low.
constexpr float kClosed = -kInfinity;

I32 expert_at(size_t slot) { return lane_index() + static_cast<int>(slot) * ir::kWarpSize; }

Pointer row_of(const Argument& logits, I32 token) {
  return logits.input().advanced(min(token, logits.size(0) - 1), logits.stride(0));
}

Elements load_logits(const Argument& logits, I32 token, const std::function<F32(F32)>& score_of) {
  Elements scores(ceil_div(logits.extent(1), ir::kWarpSize));
  for (size_t slot = 0; slot < scores.size(); ++slot) {
    const Bool exists = expert_at(slot) < logits.extent(1);
    const F32 logit = load_float(row_of(logits, token) + expert_at(slot), exists);
    scores[slot] = select(exists, score_of(logit), kClosed);
  }
  return scores;
}

Elements load_scores(const Argument& logits, I32 token) {
  return load_logits(logits, token, [](F32 logit) { return max(logit, kLowest); });
}

Bool has_softmax(const Argument& logits, I32 token) {
  F32 largest = kClosed;
  for (const F32 logit :
       load_logits(logits, token, [](F32 x) { return select(x < kInfinity, x, kInfinity); }))
    largest = max(largest, logit);
  return is_finite(max_over_lanes(largest, ir::kWarpSize));
}

/// Closes the best expert and returns it, or -1 if all are closed.
I32 take_best(Elements& scores) {
  F32 best = scores[0];
  I32 expert = expert_at(0);
  for (size_t slot = 1; slot < scores.size(); ++slot) {
    expert = select(scores[slot] > best, expert_at(slot), expert);
    best = max(best, scores[slot]);
  }
  for (int mask = 1; mask < ir::kWarpSize; mask *= 2) {
    const F32 other = shuffle_xor(best, mask);
    const I32 rival = shuffle_xor(expert, mask);
    expert = select((other > best) | ((other == best) & (rival < expert)), rival, expert);
    best = max(best, other);
  }
  for (size_t slot = 0; slot < scores.size(); ++slot)
    scores[slot] = select(expert_at(slot) == expert, kClosed, scores[slot]);
  return select(best == kClosed, -1, expert);
}

/// Lane l holds those of the ranks l, l + 32 and so on, and -1 past the last.
std::vector<I32> take_top(Elements& scores, int k) {
  std::vector<I32> top;
  for (int first = 0; first < k; first += ir::kWarpSize) {
    I32 own = -1;
    for_range(0, std::min(k - first, ir::kWarpSize), carry(scores, own),
              [&](I32 rank) { own = select(lane_index() == rank, take_best(scores), own); });
    top.push_back(own);
  }
  return top;
}

void top_experts_kernel(const Arguments& arguments) {
  constexpr int kWarps = 4;
  const Argument logits = arguments["logits"];
  const Extent tokens = logits.size(0);
  const int k = arguments["experts"].extent(1);
  set_geometry(divide_up(tokens, kWarps), {.threads = kWarps * ir::kWarpSize});
  let_next_kernel_start();
  wait_for_previous_kernel();

  const I32 token = block_index() * kWarps + warp_index();
  Elements scores = load_scores(arguments["ranking"], token);
  const Bool takes_part = has_softmax(logits, token);
  const std::vector<I32> top = take_top(scores, k);
  Elements weights;
  F32 largest = kLowest;
  for (const I32 expert : top) {
    const F32 logit = load_float(row_of(logits, token) + expert, expert >= 0);
    weights.push_back(select(expert >= 0, max(logit, kLowest), kClosed));
    largest = max(largest, weights.back());
  }
  if (arguments.option<bool>("normalizes")) {
    const int lanes =
        static_cast<int>(std::bit_ceil(static_cast<unsigned>(std::min(k, ir::kWarpSize))));
    weights = map((weights - max_over_lanes(largest, lanes)) * std::numbers::log2e,
                  [](F32 x) { return exp2(x); });
    weights = weights * reciprocal(sum_over_lanes(sum_of(weights), lanes));
  }
  for (size_t slot = 0; slot < top.size(); ++slot) {
    const Bool exists = (token < tokens) & (expert_at(slot) < k);
    const I32 assignment = token * k + expert_at(slot);
    store_int(arguments["experts"].output() + assignment, top[slot], exists);
    store_floats(arguments["weights"].output() + assignment,
                 {select(takes_part, weights[slot], kNan)}, exists);
  }
}

/// The rule goes token by token, but what is open changes only when an expert fills. So each round
/// routes a token in every warp, and keeps the results up to the first that fills an expert.
void rebalance_kernel(const Arguments& arguments) {
  const F32 capacity = arguments.scalar("capacity");
  const Argument logits = arguments["logits"];
  const Extent tokens = logits.size(0);
  const int k = arguments["experts"].extent(1);
  const int slots = ceil_div(logits.extent(1), ir::kWarpSize);
  const int warps = slots > 2 ? 8 : 16;
  set_grid({1, 1, 1}, warps * ir::kWarpSize);
  let_next_kernel_start();
  wait_for_previous_kernel();

  const Pointer room = shared_buffer(DType::kF32, warps * slots * ir::kWarpSize);
  const auto was_taken = [&](I32 warp, int slot) {
    return room.advanced(warp, slots * ir::kWarpSize) + expert_at(slot);
  };
  I32 first = 0;
  Elements loads(slots, F32(0));
  while_loop(
      [&] { return first < tokens; }, carry(first, loads),
      [&] {
        const I32 token = first + warp_index();
        const Bool takes_part = has_softmax(logits, token);
        const Elements open = map(load_scores(logits, token), loads, [&](F32 score, F32 load) {
          return select(takes_part & (load < capacity), score, kClosed);
        });
        Elements left = open;
        const std::vector<I32> top = take_top(left, k);
        for (int slot = 0; slot < slots; ++slot)
          store_floats(was_taken(warp_index(), slot),
                       {select(left[slot] != open[slot], F32(1), 0)});
        sync_block();

        // For each expert, its load after each warp's token.
        std::vector<Elements> after(slots);
        F32 spoiled = 0;
        for (int slot = 0; slot < slots; ++slot) {
          for (int warp = 0; warp < warps; ++warp) {
            const F32 before = warp > 0 ? after[slot].back() : loads[slot];
            after[slot].push_back(before + load_float(was_taken(warp, slot)));
            const Bool fills = (before < capacity) & (after[slot].back() == capacity);
            spoiled = max(spoiled, select(fills, F32(warps - 1 - warp), 0));
          }
        }
        const I32 kept = warps - convert<I32>(max_over_lanes(spoiled, ir::kWarpSize));
        for (int slot = 0; slot < slots; ++slot) {
          for (int warp = 0; warp < warps; ++warp)
            loads[slot] = select(warp < kept, after[slot][warp], loads[slot]);
        }
        for (size_t slot = 0; slot < top.size(); ++slot) {
          const Bool exists = (warp_index() < kept) & (token < tokens) & (expert_at(slot) < k);
          const I32 assignment = token * k + expert_at(slot);
          store_int(arguments["experts"].output() + assignment, top[slot], exists);
          store_floats(arguments["weights"].output() + assignment, {F32(0)},
                       exists & takes_part & (top[slot] < 0));
        }
        sync_block();
        first = first + kept;
      });
}

Signature signature_for(std::string_view name, const Route& op) {
  return {name,
          {{"logits", op.logits, "[M]"},
           {"normalizes", op.normalizes},
           {"experts", op.experts, "[M]"},
           {"weights", op.weights, "[M]"}}};
}

}  // namespace

void detail::compute_on_host(const TopExperts& op) {
  const int64_t tokens = op.logits.extent(0);
  const int64_t k = op.experts.extent(1);
  host::for_each_row(op.logits, [&](int64_t token) {
    const std::vector<int32_t> order = best_first(logits_of(op.ranking, token, tokens));
    const Row logits = logits_of(op.logits, token, tokens);
    Row weights(k);
    for (int64_t rank = 0; rank < k; ++rank) weights[rank] = logits[order[rank]];
    if (op.normalizes) {
      weights = std::exp(weights - weights.max());
      weights /= host::sum_of(weights);
    }
    if (!has_softmax(op.logits, token)) weights = NAN;
    std::copy_n(order.begin(), k, op.experts.data<int32_t>() + token * k);
    host::store_row(weights, op.weights, token);
  });
}

void detail::compute_on_host(const Rebalance& op) {
  const int64_t tokens = op.logits.extent(0);
  const int64_t k = op.experts.extent(1);
  std::vector<int> loads(op.logits.extent(1));
  for (int64_t token = 0; token < tokens; ++token) {
    std::vector<int32_t> order = best_first(logits_of(op.logits, token, tokens));
    const bool takes_part = has_softmax(op.logits, token);
    std::erase_if(order,
                  [&](int32_t expert) { return !takes_part || loads[expert] == op.capacity(); });
    order.resize(k, -1);
    for (int64_t rank = 0; rank < k; ++rank) {
      op.experts.data<int32_t>()[token * k + rank] = order[rank];
      if (order[rank] >= 0) {
        ++loads[order[rank]];
      } else if (takes_part) {
        op.weights.data<float>()[token * k + rank] = 0;
      }
    }
  }
}

void detail::launch_kernel(Queue& queue, const TopExperts& op) {
  launch(queue, signature_for("top_experts", op).with({{"ranking", op.ranking, "[M]"}}),
         top_experts_kernel);
}

void detail::launch_kernel(Queue& queue, const Rebalance& op) {
  launch(queue,
         signature_for("rebalance", op).with({{"capacity", static_cast<float>(op.capacity())}}),
         rebalance_kernel);
}

}  // namespace quark::ops
