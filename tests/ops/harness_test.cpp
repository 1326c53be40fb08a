// The harness must catch what it is there to catch, or every kernel's test means nothing.
#include <gtest/gtest.h>

#include <chrono>
#include <cmath>
#include <functional>
#include <set>
#include <string>
#include <thread>

#include "core/half.h"
#include "ops/cases/compare.h"
#include "ops/cases/trials.h"
#include "ops/gemm/gemm.h"
#include "ops/pixels/pixels.h"
#include "runtime/device.h"
#include "runtime/transfer.h"
#include "support/errors.h"

namespace quark::ops {
namespace {

/// Runs a case rightly on the host, and then lets `spoil` at it. Gives the first output's error.
template <class Op>
OutputError error_after(std::string_view name, const std::function<void(const Op&)>& spoil) {
  const Launcher launch = launcher_for<Op>([&](Queue& queue, const Op& op) {
    run(queue, op);
    spoil(op);
  });
  return Reference(find_case(name)).compare(*open_device("cpu"), launch).outputs.at(0);
}

/// Changes each element of a dense output that kernels write as bf16.
OutputError error_after_each(const std::function<float(float)>& change) {
  return error_after<Gemm>("gemm/many_tiles", [&](const Gemm& op) {
    for (float& y : std::span(op.out.data<float>(), op.out.element_count())) y = change(y);
  });
}

TEST(Compare, AllowsRoundingToNearest) {
  const OutputError error = error_after_each(round_to_bf16);
  EXPECT_TRUE(error.passed());
  EXPECT_GT(error.relative_l2, error.allowed_l2 / 2);
  EXPECT_GT(error.worst_share, 0.5);
}

TEST(Compare, CatchesCuttingOffAndAWrongScale) {
  EXPECT_FALSE(error_after_each([](float y) {
                 return from_bf16(std::bit_cast<uint32_t>(y) >> 16);
               }).passed());
  EXPECT_FALSE(error_after_each([](float y) { return y * 1.003F; }).passed());
}

TEST(Compare, CatchesOneWrongElement) {
  const OutputError error = error_after<Gemm>(
      "gemm/many_tiles", [](const Gemm& op) { op.out.data<float>()[99] += 0.02F; });
  EXPECT_LT(error.relative_l2, error.allowed_l2);
  EXPECT_EQ(error.worst_index, 99);
  EXPECT_FALSE(error.passed());
}

TEST(Compare, CatchesAKernelThatWritesNothing) {
  const Launcher idle = [](Queue&, const std::any&) {};
  const auto device = open_device("sim");
  for (const char* name :
       {"gemm/one_tile", "gemm/euler_step", "copy_rows/gather", "cells_to_pixels/ragged"}) {
    EXPECT_FALSE(Reference(find_case(name)).compare(*device, idle).passed()) << name;
  }
}

TEST(Compare, CatchesStrayWrites) {
  constexpr int64_t kBefore = -1;
  constexpr int64_t kBetweenRows = 136;
  constexpr int64_t kAfter = int64_t{135} * 144;
  for (const int64_t index : {kBefore, kBetweenRows, kAfter}) {
    const OutputError error = error_after<Gemm>(
        "gemm/ragged_start", [&](const Gemm& op) { op.out.data<float>()[index] = NAN; });
    EXPECT_EQ(error.stray_writes, 1);
    EXPECT_EQ(error.first_stray_index, index);
    EXPECT_FALSE(error.passed());
  }
}

TEST(Compare, AllowsOnlyAFewPixelsToBeOffByOne) {
  const auto flipping = [](int64_t step, int bit) {
    return error_after<CellsToPixels>("cells_to_pixels/wide_screen", [&](const CellsToPixels& op) {
      for (int64_t i = 0; i < op.pixels.element_count(); i += step)
        op.pixels.data<uint8_t>()[i] ^= bit;
    });
  };
  EXPECT_TRUE(flipping(1000, 1).passed());
  EXPECT_FALSE(flipping(10, 1).passed());
  EXPECT_FALSE(flipping(1000, 2).passed());
}

TEST(Operands, AreTheSameOnEveryDevice) {
  const auto make = [](std::string_view device, uint64_t seed) {
    const std::unique_ptr<Stream> stream = open_device(device)->create_stream();
    return download_floats(*stream, Operands(*stream, seed).random(DType::kBf16, {3, 20000}));
  };
  EXPECT_TRUE(make("cpu", 1) == make("sim", 1));
  EXPECT_FALSE(make("cpu", 1) == make("cpu", 2));
}

TEST(Operands, RenewOnlyWeightsForTheNextLayer) {
  const std::unique_ptr<Stream> stream = open_device("cpu")->create_stream();
  Operands operands(*stream, 1);
  const Case& test_case = find_case("gemm/one_tile");
  const auto first = std::any_cast<Gemm>(test_case.build(operands));
  operands.next_layer();
  const auto second = std::any_cast<Gemm>(test_case.build(operands));
  EXPECT_EQ(first.a.address(), second.a.address());
  EXPECT_EQ(first.out.address(), second.out.address());
  EXPECT_NE(first.weight.address(), second.weight.address());
  EXPECT_EQ(operands.cold_bytes(), 2 * first.weight.span_bytes());
}

TEST(Cases, HaveDistinctNamesAndKnowTheirWork) {
  std::set<std::string> names;
  for (const Case& listed : all_cases()) {
    EXPECT_TRUE(names.insert(listed.name).second) << listed.name;
    EXPECT_TRUE(listed.work.bytes > 0 || listed.size == CaseSize::kSmall) << listed.name;
  }
  EXPECT_EQ(find_case("gemm/fc1_720p").work.flops, 2.0 * 512 * 8192 * 2048);
  EXPECT_REFUSED(find_case("gemm/nonesuch"), "no case named 'gemm/nonesuch'");
}

// Only a GPU runs these, so a mistake in one would otherwise wait for it.
TEST(Cases, OfProductionAreValid) {
  const auto device = open_offline_device(ir::Target::parse("sm_90a"));
  const std::unique_ptr<Stream> stream = device->create_stream();
  for (const Case& listed : all_cases()) {
    if (listed.size != CaseSize::kProduction) continue;
    Operands operands(*stream, 1);
    Recording recording(device);
    EXPECT_NO_THROW(listed.launch(recording, listed.build(operands))) << listed.name;
    EXPECT_FALSE(recording.commands().empty()) << listed.name;
  }
}

TEST(CaseTimer, TimesTheLauncherThatItIsGiven) {
  const Case& timed = find_case("gemm/one_tile");
  const Timing timing =
      CaseTimer(timed, *open_device("cpu")).time([](Queue& queue, const std::any&) {
        queue.submit([] { std::this_thread::sleep_for(std::chrono::milliseconds(2)); });
      });
  EXPECT_GE(timing.microseconds, 2000);
  EXPECT_NEAR(timing.teraflops * 1e6 * timing.microseconds, timed.work.flops, 1);
}

}  // namespace
}  // namespace quark::ops
