#include <limits>
#include <vector>

#include "ops/moe/moe.h"
#include "ops/rows/on_host.h"

namespace quark::ops::detail {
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

}  // namespace

void compute_on_host(const TopExperts& op) {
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

void compute_on_host(const Rebalance& op) {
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

void compute_on_host(const GroupByExpert& op) {
  const std::span experts(op.experts.data<int32_t>(), op.experts.element_count());
  const int rows = static_cast<int>(op.groups.extent(1) - 1);
  std::fill_n(op.groups.data<int32_t>(), op.groups.element_count(), -1);
  int before = 0;
  for (int expert = 0; expert < op.count; ++expert) {
    int taken = 0;
    for (int assignment = 0; assignment < std::ssize(experts); ++assignment) {
      if (experts[assignment] != expert) continue;
      auto* group =
          op.groups.select(0, first_group(expert, before, rows) + taken / rows).data<int32_t>();
      group[0] = expert;
      group[1 + taken++ % rows] = assignment;
    }
    before += taken;
  }
}

void compute_on_host(const MixExperts& op) {
  const int64_t tokens = op.out.extent(0);
  const int64_t k = op.weights.extent(1);
  host::for_each_row(op.out, [&](int64_t token) {
    const Row weights = host::row_of(op.weights, token, tokens);
    Row sum(op.out.extent(1));
    for (int64_t rank = 0; rank < k; ++rank) {
      const int32_t expert = op.experts ? op.experts.select(0, token).data<int32_t>()[rank] : 0;
      if (std::isnan(weights[rank]) || (op.count && expert >= *op.count)) {
        sum = NAN;
      } else if (weights[rank] != 0 && expert >= 0) {
        sum += weights[rank] * host::row_of(op.terms, token * k + rank, tokens * k);
      }
    }
    if (op.gate) sum *= host::row_of(op.gate, token, tokens);
    if (op.residual) sum += host::row_of(op.residual, token, tokens);
    host::store_row(sum, op.out, token);
  });
}

}  // namespace quark::ops::detail
