// Highway compiles this file once for each instruction set, and picks one at run time.
#include "ops/host/simd.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/host/simd.cpp"
#include <hwy/foreach_target.h>
// These must follow it.
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace quark::ops::host::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr size_t kMostLanes = 16;
using Wide = hn::CappedTag<float, kMostLanes>;
using Single = hn::CappedTag<float, 1>;
using Vector = hn::Vec<Wide>;

/// Six rows of two vectors, with their operands, fill the 16 registers of AVX2.
constexpr int64_t kTileRows = 6;

int64_t panel_width() { return 2 * static_cast<int64_t>(Lanes(Wide())); }

HWY_INLINE void accumulate(float a, Vector left, Vector right, Vector& sum_left,
                           Vector& sum_right) {
  const Vector factor = Set(Wide(), a);
  sum_left = MulAdd(factor, left, sum_left);
  sum_right = MulAdd(factor, right, sum_right);
}

HWY_INLINE void add_to_row(float* row, Vector left, Vector right) {
  const Wide d;
  StoreU(Add(LoadU(d, row), left), d, row);
  StoreU(Add(LoadU(d, row + Lanes(d)), right), d, row + Lanes(d));
}

/// The sums have names because scalable vectors cannot be kept in arrays.
void multiply_tile(const std::array<const float*, kTileRows>& a, const float* panel, Rows<float> c,
                   int64_t depth) {
  const Wide d;
  Vector l0 = Zero(d), l1 = l0, l2 = l0, l3 = l0, l4 = l0,
         l5 = l0;  // NOLINT(*-isolate-declaration)
  Vector r0 = Zero(d), r1 = r0, r2 = r0, r3 = r0, r4 = r0,
         r5 = r0;  // NOLINT(*-isolate-declaration)
  HWY_UNROLL(4)
  for (int64_t k = 0; k < depth; ++k, panel += 2 * Lanes(d)) {
    const Vector left = Load(d, panel);
    const Vector right = Load(d, panel + Lanes(d));
    accumulate(a[0][k], left, right, l0, r0);
    accumulate(a[1][k], left, right, l1, r1);
    accumulate(a[2][k], left, right, l2, r2);
    accumulate(a[3][k], left, right, l3, r3);
    accumulate(a[4][k], left, right, l4, r4);
    accumulate(a[5][k], left, right, l5, r5);
  }
  add_to_row(c[0], l0, r0);
  add_to_row(c[1], l1, r1);
  add_to_row(c[2], l2, r2);
  add_to_row(c[3], l3, r3);
  add_to_row(c[4], l4, r4);
  add_to_row(c[5], l5, r5);
}

/// Calls `step(tag, index)` for whole vectors, and then for the elements left over.
template <class Step>
HWY_INLINE void for_each_vector(size_t count, const Step& step) {
  size_t i = 0;
  for (; i + Lanes(Wide()) <= count; i += Lanes(Wide())) step(Wide(), i);
  for (; i < count; ++i) step(Single(), i);
}

/// Replaces each vector with `change(tag, vector, index)`.
template <class Change>
HWY_INLINE void transform(std::span<float> values, const Change& change) {
  for_each_vector(values.size(), [&](auto d, size_t i) HWY_ATTR {
    StoreU(change(d, LoadU(d, &values[i]), i), d, &values[i]);
  });
}

/// The sum of `term(tag, vector)`.
template <class Term>
HWY_INLINE float sum(std::span<const float> values, const Term& term) {
  const Wide d;
  Vector sums = Zero(d);
  size_t i = 0;
  for (; i + Lanes(d) <= values.size(); i += Lanes(d)) sums = Add(sums, term(LoadU(d, &values[i])));
  float total = GetLane(SumOfLanes(d, sums));
  for (; i < values.size(); ++i) total += GetLane(term(LoadU(Single(), &values[i])));
  return total;
}

void add(std::span<float> values, const float* terms) {
  transform(values, [&](auto d, auto x, size_t i) HWY_ATTR { return Add(x, LoadU(d, terms + i)); });
}

void multiply(std::span<float> values, const float* factors) {
  transform(values,
            [&](auto d, auto x, size_t i) HWY_ATTR { return Mul(x, LoadU(d, factors + i)); });
}

void scale(std::span<float> values, float factor) {
  transform(values, [&](auto d, auto x, size_t) HWY_ATTR { return Mul(x, Set(d, factor)); });
}

void activate(std::span<float> values, Activation activation) {
  switch (activation) {
    case Activation::kNone: break;
    case Activation::kRelu:
      transform(values,
                [](auto d, auto x, size_t) HWY_ATTR { return IfThenZeroElse(Lt(x, Zero(d)), x); });
      break;
    case Activation::kSilu:
      transform(values, [](auto d, auto x, size_t) HWY_ATTR {
        const auto exponent = Min(Neg(x), Set(d, 88.0F));  // `Exp` is undefined past overflow.
        return Div(x, Add(Set(d, 1.0F), hn::Exp(d, exponent)));
      });
      break;
    case Activation::kGelu:
      for (float& x : values) x /= 1 + std::exp(-x * (kGeluLinear + kGeluCubic * x * x));
      break;
    case Activation::kExactGelu:
      for (float& x : values) x *= std::erfc(-x / std::numbers::sqrt2_v<float>) / 2;
      break;
    case Activation::kSigmoid:
      for (float& x : values) x = 1 / (1 + std::exp(-x));
      break;
    case Activation::kTanh:
      for (float& x : values) x = std::tanh(x);
      break;
    case Activation::kSoftClamp:
      for (float& x : values) x = 3 * std::tanh(x / 3);
      break;
  }
}

float exponentiate(std::span<float> values) {
  transform(values, [](auto d, auto x, size_t) HWY_ATTR { return hn::Exp(d, x); });
  return sum(values, [](auto x) HWY_ATTR { return x; });
}

float sum_of_squares(std::span<const float> values) {
  return sum(values, [](auto x) HWY_ATTR { return Mul(x, x); });
}

void multiply_panel(Rows<const float> a, const float* panel, Rows<float> c, int64_t rows,
                    int64_t columns, int64_t depth) {
  for (int64_t first = 0; first < rows; first += kTileRows) {
    const int64_t height = std::min(kTileRows, rows - first);
    std::array<const float*, kTileRows> a_rows{};
    for (int64_t i = 0; i < kTileRows; ++i) a_rows[i] = a[first + std::min(i, height - 1)];

    if (height == kTileRows && columns == panel_width()) {
      multiply_tile(a_rows, panel, {c[first], c.stride}, depth);
      continue;
    }
    std::array<float, kTileRows * 2 * kMostLanes> storage{};
    const Rows<float> edge = {storage.data(), panel_width()};
    multiply_tile(a_rows, panel, edge, depth);
    for (int64_t i = 0; i < height; ++i) add({c[first + i], static_cast<size_t>(columns)}, edge[i]);
  }
}

}  // namespace
}  // namespace quark::ops::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace quark::ops::host {

HWY_EXPORT(panel_width);
HWY_EXPORT(multiply_panel);
HWY_EXPORT(add);
HWY_EXPORT(multiply);
HWY_EXPORT(scale);
HWY_EXPORT(activate);
HWY_EXPORT(exponentiate);
HWY_EXPORT(sum_of_squares);

int64_t panel_width() { return HWY_DYNAMIC_DISPATCH(panel_width)(); }

void multiply_panel(Rows<const float> a, const float* panel, Rows<float> c, int64_t rows,
                    int64_t columns, int64_t depth) {
  HWY_DYNAMIC_DISPATCH(multiply_panel)(a, panel, c, rows, columns, depth);
}

void add(std::span<float> values, const float* terms) { HWY_DYNAMIC_DISPATCH(add)(values, terms); }

void multiply(std::span<float> values, const float* factors) {
  HWY_DYNAMIC_DISPATCH(multiply)(values, factors);
}

void scale(std::span<float> values, float factor) { HWY_DYNAMIC_DISPATCH(scale)(values, factor); }

void activate(std::span<float> values, Activation activation) {
  HWY_DYNAMIC_DISPATCH(activate)(values, activation);
}

float exponentiate(std::span<float> values) { return HWY_DYNAMIC_DISPATCH(exponentiate)(values); }

float sum_of_squares(std::span<const float> values) {
  return HWY_DYNAMIC_DISPATCH(sum_of_squares)(values);
}

}  // namespace quark::ops::host
#endif
