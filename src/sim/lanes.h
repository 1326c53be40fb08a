// A warp's registers are vectors with one element for each lane.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "ir/ops.h"

namespace quark::sim {

using ir::kWarpSize;

template <class T>
using Lanes = std::array<T, kWarpSize>;

/// A register of any type but a pointer. Narrow types are extended with zeros; a bool is 0 or 1.
using Words = Lanes<uint32_t>;

/// A pointer remembers the parameter or shared buffer that it came from, so an access that strays
/// into a neighbour is still out of bounds.
struct Pointer {
  static constexpr int kOffsetBits = 48;
  static constexpr uint64_t kBias = uint64_t{1} << (kOffsetBits - 1);

  uint64_t bits;

  static Pointer to_start_of(uint64_t buffer) { return {(buffer << kOffsetBits) + kBias}; }
  uint64_t buffer() const { return bits >> kOffsetBits; }
  int64_t offset() const { return static_cast<int64_t>(bits - to_start_of(buffer()).bits); }
  Pointer operator+(int64_t bytes) const { return {bits + static_cast<uint64_t>(bytes)}; }
  bool operator==(const Pointer&) const = default;
};
using Pointers = Lanes<Pointer>;

/// A set of lanes.
using Mask = uint32_t;
inline constexpr Mask kAllLanes = ~Mask{0};

/// Loops look a lane's bit up, since not every host has vector shifts by differing amounts.
inline constexpr Lanes<Mask> kLaneBit = [] {
  Lanes<Mask> bits{};
  for (int lane = 0; lane < kWarpSize; ++lane) bits[lane] = Mask{1} << lane;
  return bits;
}();

inline Mask lanes_where(const Words& condition) {
  Mask mask = 0;
  for (int lane = 0; lane < kWarpSize; ++lane) mask |= -condition[lane] & kLaneBit[lane];
  return mask;
}

inline int first_lane(Mask mask) { return std::countr_zero(mask); }

/// The positions of a mask's bits: `for (int lane : Each(mask))`.
class Each {
 public:
  explicit Each(Mask mask) : rest_(mask) {}

  Each begin() const { return *this; }
  static Each end() { return Each(0); }
  int operator*() const { return first_lane(rest_); }
  void operator++() { rest_ &= rest_ - 1; }
  bool operator==(const Each&) const = default;

 private:
  Mask rest_;
};

}  // namespace quark::sim
