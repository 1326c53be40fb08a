#include <limits>

#include "ops/rows/on_host.h"
#include "ops/softmax/softmax.h"

namespace quark::ops::detail {

using namespace kernels;

using host::element_of;
using host::Row;

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

void compute_on_host(const Softmax& op) {
  host::for_each_row(op.x, [&](int64_t row) {
    const Row x = host::row_of(op.x, row, op.x.extent(0));
    const Row weights = std::exp(x - x.max());
    host::store_row(weights / host::sum_of(weights), op.out, row);
  });
}

void compute_on_host(const SoftmaxGradient& op) {
  host::for_each_row(op.out, [&](int64_t row) {
    const Row out = host::row_of(op.out, row, op.out.extent(0));
    const Row gradient = host::row_of(op.out_gradient, row, op.out.extent(0));
    host::store_row(out * (gradient - host::sum_of(out * gradient)), op.x_gradient, row);
  });
}

void compute_on_host(const CrossEntropy& op) {
  host::for_each_row(op.logits, [&](int64_t row) {
    const Row logits = host::row_of(op.logits, row, op.logits.extent(0));
    const float largest = logits.max();
    const float rest = std::log(host::sum_of(std::exp(logits - largest)));
    const int32_t target = element_of<int32_t>(op.targets, row);
    const float chosen = target >= 0 && target < op.logits.extent(1) ? logits[target] : kNan;
    element_of<float>(op.losses, row) = target == op.ignore_index ? 0 : largest - chosen + rest;
    if (op.log_sums) element_of<float>(op.log_sums, row) = largest + rest;
  });
}

void compute_on_host(const CrossEntropyGradient& op) {
  host::for_each_row(op.logits, [&](int64_t row) {
    const Row logits = host::row_of(op.logits, row, op.logits.extent(0));
    const int32_t target = element_of<int32_t>(op.targets, row);
    Row chances = std::exp(logits - element_of<float>(op.log_sums, row));
    chances /= host::sum_of(chances);
    Row gradient(chances.size());
    if (target != op.ignore_index) {
      gradient = chances;
      if (target >= 0 && target < op.logits.extent(1)) {
        gradient[target] -= 1;
      } else {
        gradient = kNan;
      }
      gradient *= element_of<float>(op.loss_gradients, row);
    }
    if (op.log_sum_gradients && element_of<float>(op.log_sum_gradients, row) != 0)
      gradient += chances * element_of<float>(op.log_sum_gradients, row);
    host::store_row(gradient, op.logits_gradient, row);
  });
}

}  // namespace quark::ops::detail
