#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "ops/gemm/gemm.h"

namespace quark::ops::host {

/// Takes the values of one row of the result from `column` on, and may change them.
using Epilogue =
    std::function<void(int64_t matrix, int64_t row, int64_t column, std::span<float> values)>;

/// Hands one half of h, as `Linear` defines it, to `epilogue` in pieces, on several threads.
/// Without a GLU there is only the first. A piece has `width` columns, unless it is a row's last.
void project(const Gemm& op, int half, int64_t width, const Epilogue& epilogue);

/// Calls `function` on the values and those that a [G, N] operand has for them, if it is present.
void combine(void (*function)(std::span<float>, const float*), std::span<float> values,
             const Tensor& operand, int64_t row, int64_t rows, int64_t column);

}  // namespace quark::ops::host
