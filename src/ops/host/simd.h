// The host forms' inner loops, on the widest vectors that the processor has.
#pragma once

#include <cstdint>
#include <span>

#include "ops/activation.h"

namespace quark::ops::host {

/// Rows of floats, `stride` apart.
template <class T>
struct Rows {
  T* data = nullptr;
  int64_t stride = 0;

  T* operator[](int64_t row) const { return data + row * stride; }
};

/// How many columns of a GEMM's B operand lie together in a panel.
int64_t panel_width();

/// c[rows, columns] += a[rows, depth] panel[depth, panel_width], for the panel's first `columns`.
void multiply_panel(Rows<const float> a, const float* panel, Rows<float> c, int64_t rows,
                    int64_t columns, int64_t depth);

// Each of these changes `values` in place, an element at a time.
void add(std::span<float> values, const float* terms);
void multiply(std::span<float> values, const float* factors);
void scale(std::span<float> values, float factor);
void activate(std::span<float> values, Activation activation);
/// Returns the sum of the results.
float exponentiate(std::span<float> values);

float sum_of_squares(std::span<const float> values);

}  // namespace quark::ops::host
