#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "quark/lang/number.h"

namespace quark::lang {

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

}  // namespace quark::lang
