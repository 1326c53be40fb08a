// Tuning one op on its caller's own tensors.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "runtime/stream.h"
#include "tuning/search_space.h"

namespace quark::tuning {

/// A lone op's choices are kept apart from a step's, whose kernels overlap and find cold caches.
std::string lone_problem(const SearchSpace& space);

/// Times the configurations of the op that `submit` submits, and returns the fastest as a choice,
/// which is empty for the default. Each must first give the default's `outputs`, or it is a
/// `KernelError`. They are left as they were.
Choices tune_op(Stream& stream, const std::function<void(Queue&)>& submit,
                std::span<const Tensor> outputs);

}  // namespace quark::tuning
