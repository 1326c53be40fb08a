#pragma once

#include "quark/ops/softmax.h"

namespace quark::ops::detail {

void compute_on_host(const Softmax& op);
void compute_on_host(const SoftmaxGradient& op);
void compute_on_host(const CrossEntropy& op);
void compute_on_host(const CrossEntropyGradient& op);
void launch_kernel(Queue& queue, const Softmax& op);
void launch_kernel(Queue& queue, const SoftmaxGradient& op);
void launch_kernel(Queue& queue, const CrossEntropy& op);
void launch_kernel(Queue& queue, const CrossEntropyGradient& op);

}  // namespace quark::ops::detail
