#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <future>
#include <thread>
#include <vector>

#include "core/check.h"
#include "core/convert.h"
#include "core/half.h"
#include "core/parallel.h"
#include "quark/core/shape.h"
#include "support/errors.h"

namespace quark {
namespace {

/// Every finite value survives, and the values between two neighbours go to the nearer or the even.
void expect_exact_rounding(float (*widen)(uint16_t), uint16_t (*narrow)(float), uint16_t largest) {
  for (uint16_t bits = 0; bits < largest; ++bits) {
    const auto next = static_cast<uint16_t>(bits + 1);
    const float middle = widen(bits) + (widen(next) - widen(bits)) / 2;
    const bool right = narrow(widen(bits)) == bits && narrow(-widen(bits)) == (bits | 0x8000) &&
                       narrow(middle) == (bits % 2 == 0 ? bits : next) &&
                       narrow(std::nextafter(middle, 0.0F)) == bits &&
                       narrow(std::nextafter(middle, INFINITY)) == next;
    ASSERT_TRUE(right) << "around " << widen(bits);
  }
  EXPECT_EQ(widen(narrow(INFINITY)), INFINITY);
  EXPECT_TRUE(std::isnan(widen(narrow(NAN))));
}

TEST(Half, Bf16RoundsToNearestEven) {
  EXPECT_EQ(from_bf16(0x3FC0), 1.5F);
  expect_exact_rounding(from_bf16, to_bf16, 0x7F7F);
}

TEST(Half, F16RoundsToNearestEven) {
  EXPECT_EQ(from_f16(0x3E00), 1.5F);
  EXPECT_EQ(from_f16(0x0001), 0x1p-24F);
  expect_exact_rounding(from_f16, to_f16, 0x7BFF);
  EXPECT_EQ(from_f16(to_f16(65519.0F)), 65504);
  EXPECT_EQ(from_f16(to_f16(65520.0F)), INFINITY);
}

TEST(Convert, GoesThroughEveryFloatTypeAtOddAddresses) {
  constexpr int64_t kCount = 2500;
  std::vector<float> values(kCount);
  for (int i = 0; i < kCount; ++i) values[i] = static_cast<float>(i % 251 - 100) / 4;
  std::vector<std::byte> first(1 + 2 * kCount);
  std::vector<std::byte> second(1 + 2 * kCount);
  std::vector<float> back(kCount);
  convert_elements(values.data(), DType::kF32, &first[1], DType::kBf16, kCount);
  convert_elements(&first[1], DType::kBf16, &second[1], DType::kF16, kCount);
  convert_elements(&second[1], DType::kF16, back.data(), DType::kF32, kCount);
  EXPECT_EQ(back, values);
  EXPECT_REFUSED(convert_elements(values.data(), DType::kI32, back.data(), DType::kF32, 1),
                 "cannot convert i32 to f32");
}

TEST(Shape, CountsAndLocatesElements) {
  EXPECT_EQ(element_count({}), 1);
  EXPECT_EQ(element_count({2, 3, 4}), 24);
  EXPECT_EQ(contiguous_strides({2, 3, 4}), (Shape{12, 4, 1}));
  EXPECT_EQ(offset_of(23, {2, 3, 4}, {1, 100, 10}), 231);
  EXPECT_EQ(to_string(Shape{2, 3}), "[2, 3]");
}

TEST(ParallelFor, CallsEachIndexOnce) {
  for (const int count : {0, 1, 2, 1000}) {
    std::vector<std::atomic<int>> calls(count);
    parallel_for(count, [&](int64_t i) { ++calls.at(i); });
    EXPECT_EQ(std::count(calls.begin(), calls.end(), 1), count);
  }
}

TEST(ParallelFor, WakesSleepingWorkers) {
  using namespace std::chrono_literals;
  parallel_for(2, [](int64_t) {});
  std::this_thread::sleep_for(20ms);
  std::atomic<int> arrived = 0;
  std::atomic<int> met = 0;
  const auto deadline = std::chrono::steady_clock::now() + 30s;
  parallel_for(thread_count(), [&](int64_t) {
    ++arrived;
    while (arrived < thread_count() && std::chrono::steady_clock::now() < deadline)
      std::this_thread::sleep_for(1ms);
    if (arrived == thread_count()) ++met;
  });
  EXPECT_EQ(met, thread_count());
}

TEST(ParallelFor, NestsAndServesSeveralCallers) {
  std::atomic<int64_t> sum = 0;
  {
    std::vector<std::future<void>> callers(4);
    for (std::future<void>& caller : callers) {
      caller = std::async(std::launch::async, [&] {
        for (int round = 0; round < 200; ++round) {
          parallel_for(5, [&](int64_t i) { parallel_for(4, [&](int64_t j) { sum += i * j; }); });
        }
      });
    }
  }
  EXPECT_EQ(sum, 4 * 200 * 10 * 6);
}

TEST(ParallelFor, RethrowsAndStaysUsable) {
  EXPECT_REFUSED(parallel_for(100, [](int64_t i) { require(i != 37, "task {}", i); }), "task 37");
  std::atomic<int> calls = 0;
  parallel_for(100, [&](int64_t) { ++calls; });
  EXPECT_EQ(calls, 100);
}

}  // namespace
}  // namespace quark
