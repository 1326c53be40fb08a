// Scalar ops and control flow. The hardware's own ops are in tests/runtime/hardware_test.cpp.
#include <bit>
#include <cmath>

#include "core/half.h"
#include "quark/lang/math.h"
#include "sim/scalar.h"
#include "sim/simulate.h"

namespace quark::test {
namespace {

Ints tabulate(const std::function<int(int)>& value_at, int count = 32) {
  Ints values(count);
  for (int i = 0; i < count; ++i) values[i] = value_at(i);
  return values;
}

/// The thread's index, in a form that the passes know nothing about.
I32 opaque_index() { return load_int(in() + thread_index()); }

Ints each_lane(const std::function<I32(I32)>& function) {
  return simulate({}, [&] { keep(function(opaque_index())); });
}

/// The same source is run as a kernel and on the host.
void expect_as_on_host(const auto& function) { EXPECT_EQ(each_lane(function), tabulate(function)); }

I32 as_int(Bool condition) { return select(condition, I32(1), I32(0)); }
int as_int(bool condition) { return condition ? 1 : 0; }

TEST(SimulatedOps, Integers) {
  expect_as_on_host([](auto x) { return (x - 9) * (x + 3); });
  expect_as_on_host([](auto x) { return (x * 1000) / (x + 7) + 1000 % (x + 1); });
  expect_as_on_host([](auto x) { return ((x & 12) | 64) ^ (x * 5); });
  expect_as_on_host([](auto x) { return (-12345 >> x) + (3 << (x & 15)); });
  expect_as_on_host([](auto x) {
    using std::max, std::min;
    return min(x - 16, 3) * 100 + max(x - 16, -3);
  });
  expect_as_on_host([](auto x) {
    return as_int(x - 9 < 2) + 2 * as_int(x - 9 <= 2) + 4 * as_int(x == 5) + 8 * as_int(x != 6);
  });
}

TEST(SimulatedOps, UnsignedIntegersWrap) {
  EXPECT_EQ(each_lane([](I32 lane) {
              const U32 x = bitcast<U32>(lane) * 0x9E3779B9U;
              const U32 mixed = (x >> 7) + mul_high(x, 0xD2511F53U) + min(x, 0x90000000U) + x / 3U;
              return bitcast<I32>(mixed) ^ as_int(x < 0x40000000U);
            }),
            tabulate([](uint32_t lane) {
              const uint32_t x = lane * 0x9E3779B9U;
              const auto high = static_cast<uint32_t>((uint64_t{x} * 0xD2511F53U) >> 32);
              const uint32_t mixed = (x >> 7) + high + std::min(x, 0x90000000U) + x / 3U;
              return static_cast<int>(mixed) ^ as_int(x < 0x40000000U);
            }));
}

TEST(SimulatedOps, FmaRoundsOnce) {
  EXPECT_EQ(each_lane([](I32 lane) {
              const F32 x = convert<F32>(lane) * 0x1p-20F + 1;
              return bitcast<I32>(lang::fma(x, x, x * x * -1));
            }),
            tabulate([](int lane) {
              const double x = lane * 0x1p-20 + 1;
              return std::bit_cast<int>(static_cast<float>(x * x - static_cast<float>(x * x)));
            }));
}

TEST(SimulatedOps, Floor) {
  EXPECT_EQ(each_lane([](I32 x) { return convert<I32>(lang::floor(convert<F32>(x - 16) / 4)); }),
            tabulate([](int x) { return (x - 16) >> 2; }));
}

TEST(SimulatedOps, WidensEveryF16) {
  for (uint32_t bits = 0; bits <= 0xFFFF; ++bits) {
    ASSERT_EQ(std::bit_cast<uint32_t>(sim::scalar::widen_f16(bits)),
              std::bit_cast<uint32_t>(from_f16(bits)));
  }
}

TEST(SimulatedOps, GuardedLoadsGiveZerosAndPointersCanBeSelected) {
  EXPECT_EQ(each_lane([](I32 x) {
              const Pointer from = select(x < 8, in() + 100, in() + kElements);
              return I32(load_values(from + x, I32::kType, 1, x < 8)[0]);
            }),
            tabulate([](int x) { return x < 8 ? 100 + x : 0; }));
}

TEST(SimulatedOps, EveryBlockRunsWithItsIndexAndRank) {
  const auto body = [] {
    const I32 block = (block_index(2) * 3 + block_index(1)) * 4 + block_index(0);
    store_int(out() + block, block * 10 + cluster_rank(), thread_index() == 0);
  };
  EXPECT_EQ(simulate({.blocks = {4, 3, 2}, .cluster = 2}, body, 24),
            tabulate([](int block) { return block * 10 + block % 2; }, 24));
}

TEST(SimulatedControl, LanesTakeTheirOwnBranches) {
  EXPECT_EQ(each_lane([](I32 x) {
              I32 y = x;
              if_then(x % 2 == 0, carry(y), [&] {
                y = y + 100;
                if_then(x > 20, carry(y), [&] { y = y * 2; });
                if_then(x > 40, carry(y), [&] { y = 0; });
              });
              return y;
            }),
            tabulate([](int x) { return x % 2 != 0 ? x : (x + 100) * (x > 20 ? 2 : 1); }));
}

TEST(SimulatedControl, LanesLeaveLoopsAtTheirOwnTimeAndMeetAgain) {
  EXPECT_EQ(each_lane([](I32 x) {
              I32 sum = 0;
              for_range(0, x, carry(sum), [&](I32 i) {
                for_range(i, x, carry(sum), [&](I32 /*j*/) { sum = sum + x; });
              });
              return shuffle_xor(sum, 1);
            }),
            tabulate([](int lane) {
              const int x = lane ^ 1;
              return x * x * (x + 1) / 2;
            }));
}

TEST(SimulatedControl, CarriedValuesChangeAllAtOnce) {
  EXPECT_EQ(each_lane([](I32 x) {
              I32 a = x;
              I32 b = x + 100;
              for_range(0, x, carry(a, b), [&](I32 /*i*/) { std::swap(a, b); });
              return a * 1000 + b;
            }),
            tabulate([](int x) { return x % 2 == 0 ? x * 1001 + 100 : x * 1001 + 100000; }));
}

TEST(SimulatedControl, WhileLoop) {
  EXPECT_EQ(each_lane([](I32 x) {
              I32 a = x;
              I32 b = 24;
              while_loop([&] { return b != 0; }, carry(a, b), [&] { a = std::exchange(b, a % b); });
              return a;
            }),
            tabulate([](int x) { return std::gcd(x, 24); }));
}

}  // namespace
}  // namespace quark::test
