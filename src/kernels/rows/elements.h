#pragma once

#include <functional>
#include <limits>
#include <utility>
#include <vector>

#include "kernels/language.h"

namespace quark::kernels {

/// Some numbers in each thread. Arithmetic works on them one by one.
struct Elements : std::vector<F32> {
  using vector::vector;
  Elements(std::vector<F32> values) : vector(std::move(values)) {}

  void add_slots(Slots& slots) {
    for (F32& value : *this) value.add_slots(slots);
  }
};

template <class Function>
Elements map(Elements x, const Function& function) {
  for (F32& value : x) value = function(value);
  return x;
}

template <class Function>
Elements map(Elements a, const Elements& b, const Function& function) {
  for (size_t i = 0; i < a.size(); ++i) a[i] = function(a[i], b.at(i));
  return a;
}

inline Elements operator+(const Elements& a, const Elements& b) { return map(a, b, std::plus()); }
inline Elements operator-(const Elements& a, const Elements& b) { return map(a, b, std::minus()); }
inline Elements operator*(const Elements& a, const Elements& b) {
  return map(a, b, std::multiplies());
}

inline Elements operator+(const Elements& a, F32 b) { return a + Elements(a.size(), b); }
inline Elements operator-(const Elements& a, F32 b) { return a - Elements(a.size(), b); }
inline Elements operator*(const Elements& a, F32 b) { return a * Elements(a.size(), b); }

inline F32 sum_of(const Elements& x) {
  F32 sum = x.front();
  for (size_t i = 1; i < x.size(); ++i) sum = sum + x[i];
  return sum;
}

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr float kLowest = std::numeric_limits<float>::lowest();
inline constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

inline Bool is_finite(F32 x) { return abs(x) < kInfinity; }

inline Bool is_index(I32 index, I32 extent) { return (index >= 0) & (index < extent); }

/// What an RMS norm multiplies by. Squares that overflow give NaN, since zeros would look right.
inline F32 inverse_rms(F32 mean_square, F32 epsilon) {
  return select(is_finite(mean_square), rsqrt(max(mean_square, 0) + epsilon), kNan);
}

}  // namespace quark::kernels
