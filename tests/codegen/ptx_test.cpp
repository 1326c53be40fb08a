// What the PTX means. tests/engine/ptxas_test.cpp checks that NVIDIA's assembler takes it.
#include <limits>
#include <string>
#include <utility>

#include "codegen/integer_ptx.h"
#include "codegen/ptx/emit.h"
#include "ir/kernels.h"
#include "ir/random_program.h"
#include "lang/warp_matrix.h"

namespace quark::test {
namespace {

std::string ptx_of(const Body& body, const ir::Target& target = ir::Target::parse("sm_80")) {
  return ptx::emit(build_kernel("probe", target, body));
}

bool has(const std::string& text, std::string_view part) {
  return text.find(part) != std::string::npos;
}

Ints counting() {
  Ints values(kElements);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

/// All of `out()`, after every `step`th thread has run.
Ints run_ptx(const std::string& text, const ir::Geometry& geometry, Ints input, int step = 1) {
  IntegerPtx program(text);
  Ints output(kElements);
  for (int i = 0; i < geometry.blocks[0] * geometry.threads; i += step) {
    program.run_thread(i / geometry.threads, i % geometry.threads,
                       {{"in", &input}, {"out", &output}});
  }
  return output;
}

TEST(Ptx, HasTheLowestVersionThatTheTargetAllows) {
  const std::vector<std::pair<ir::Target, std::string>> headers = {
      {ir::Target::parse("sm_80"), ".version 7.4\n.target sm_80\n"},
      {ir::Target::parse("sm_86"), ".version 7.4\n.target sm_86\n"},
      {ir::Target::parse("sm_89"), ".version 7.8\n.target sm_89\n"},
      {ir::Target::parse("sm_90"), ".version 8.1\n.target sm_90\n"},
      {ir::Target::parse("sm_90a"), ".version 8.1\n.target sm_90a\n"},
      {ir::Target::parse("sm_120"), ".version 8.7\n.target sm_120\n"}};
  for (const auto& [target, header] : headers) {
    EXPECT_EQ(ptx_of([] {}, target).substr(0, header.size()), header);
  }
}

TEST(Ptx, NeedsVersion84ForAWarpsProductOfFp8) {
  const auto multiply = [] {
    const SharedTile operand = SharedTile::allocate(DType::kE4m3, 16, 32, 1);
    Tile sum = Tile::zeros({0, 0, 16, 16});
    multiply_add(sum, load_a(operand, 0), load_b(operand, 0));
    store_floats(operand.base.as(DType::kF32), sum.registers());
  };
  for (const char* target : {"sm_89", "sm_90a"})
    EXPECT_TRUE(ptx_of(multiply, ir::Target::parse(target)).starts_with(".version 8.4")) << target;
}

TEST(Ptx, DeclaresTheGeometry) {
  const std::string text = ptx_of(
      [] { set_geometry({.blocks = {4, 1, 1}, .threads = 96, .cluster = 2, .min_resident = 3}); },
      ir::Target::parse("sm_90a"));
  for (const char* part : {".maxntid 96, 1, 1", ".minnctapersm 3", ".reqnctapercluster 2, 1, 1"}) {
    EXPECT_TRUE(has(text, part)) << text;
  }
}

// A reciprocal's error grows with the dividend, and shows first just below a multiple.
TEST(Ptx, DividesByAConstantExactly) {
  constexpr int kMost = std::numeric_limits<int32_t>::max();
  Ints divisors = {kMost, kMost - 1, 1000000007, 230400, 6700417};
  for (int divisor = 2; divisor <= 700; ++divisor) divisors.push_back(divisor);
  for (int bit = 10; bit < 31; ++bit) {
    for (const int nudge : {-1, 0, 1}) divisors.push_back((1 << bit) + nudge);
  }
  for (const int divisor : divisors) {
    const std::string text = ptx_of([&] {
      const I32 dividend = load_int(in() + thread_index());
      store_int(out() + thread_index(), dividend / divisor);
      store_int(out() + thread_index() + 32, dividend % divisor);
    });
    ASSERT_FALSE(has(text, "div.") || has(text, "rem.")) << text;
    const int last = kMost / divisor * divisor;
    Ints dividends = {0, 1, divisor - 1, divisor, last - divisor, last - 1, last, kMost - 1, kMost};
    dividends.resize(32, kMost / 3);
    const Ints results = run_ptx(text, {}, dividends);
    for (int i = 0; i < 32; ++i) {
      ASSERT_EQ(results[i], dividends[i] / divisor) << dividends[i] << " / " << divisor;
      ASSERT_EQ(results[32 + i], dividends[i] % divisor) << dividends[i] << " % " << divisor;
    }
  }
}

TEST(Ptx, CarriedValuesMayChangePlaces) {
  const std::string text = ptx_of([] {
    I32 a = 1;
    I32 b = 2;
    I32 c = 3;
    for_range(0, thread_index(), carry(a, b, c),
              [&](I32) { a = std::exchange(b, std::exchange(c, a)); });
    keep(100 * a + 10 * b + c);
  });
  Ints results = run_ptx(text, {}, {});
  results.resize(4);
  EXPECT_EQ(results, (Ints{123, 231, 312, 123}));
}

TEST(Ptx, AddressesHave64Bits) {
  for (const int64_t stride : {int64_t{1} << 28, int64_t{1} << 31}) {
    const std::string text = ptx_of([&] {
      const I32 index = load_int(in() + 9);
      keep(load_int(in().advanced(index, stride + 1).advanced(9, -stride)));
    });
    EXPECT_EQ(run_ptx(text, {}, counting())[0], 9) << text;
  }
}

TEST(Ptx, AgreesWithTheSimulatorOnRandomPrograms) {
  constexpr int kStep = 9;
  constexpr ir::Geometry kGeometry = RandomProgram::kGeometry;
  constexpr int kPerThread = kElements / (kGeometry.blocks[0] * kGeometry.threads);
  for (uint32_t seed = 0; seed < 200; ++seed) {
    const std::string text = ptx_of(RandomProgram(seed));
    const Ints actual = run_ptx(text, kGeometry, counting(), kStep);
    Ints expected = run_in_simulator(as_written(RandomProgram(seed)));
    for (int i = 0; i < kElements; ++i) {
      if (i / kPerThread % kStep != 0) expected[i] = 0;
    }
    ASSERT_TRUE(actual == expected) << "seed " << seed << "\n" << text;
  }
}

}  // namespace
}  // namespace quark::test
