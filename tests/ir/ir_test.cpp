#include <limits>
#include <string>

#include "core/format.h"
#include "ir/kernels.h"
#include "ir/passes.h"
#include "ir/printer.h"
#include "ir/random_program.h"
#include "ir/registers.h"
#include "ir/verifier.h"

namespace quark::test {
namespace {

using ir::Type;

testing::AssertionResult refuses(const Body& body, std::string_view part,
                                 std::string_view target = "sm_90a") {
  return throws<KernelError>([&] { build_kernel("probe", ir::Target::parse(target), body); }, part);
}

ir::Kernel optimized(const Body& body) {
  return build_kernel("probe", ir::Target::parse("sm_90a"), body);
}

I32 unknown() { return load_int(in() + thread_index()); }

TEST(Target, ParsesItsOwnNamesAndListsThem) {
  for (const char* name : {"sm_80", "sm_86", "sm_89", "sm_90a", "sm_120"}) {
    const ir::Target parsed = ir::Target::parse(name);
    EXPECT_EQ(parsed.name(), name);
    EXPECT_EQ(parsed.has(ir::Capability::kWgmma), parsed.name() == "sm_90a");
  }
  EXPECT_REFUSED(ir::Target::parse("sm_75"), "unknown target 'sm_75': choose one of sm_80, ");
}

TEST(Verifier, NamesTheKernelTheOpAndTheLineThatBuiltIt) {
  const int line = __LINE__ + 1;
  const auto body = [] { keep(bitcast<I32>(F32(1) % F32(2))); };
  EXPECT_TRUE(refuses(body, fmt::format("kernel 'probe', op 'rem' (tests/ir/ir_test.cpp:{}): needs "
                                        "the types 'T T -> T', got 'f32 f32 -> f32'",
                                        line)));
}

TEST(Verifier, RefusesWrongTypes) {
  EXPECT_TRUE(refuses([] { emit(OpCode::kAdd, {I32(1).ir(), U32(1).ir()}, {Type::kI32}); },
                      "got 'i32 u32 -> i32'"));
  EXPECT_TRUE(refuses([] { emit(OpCode::kAdd, {I32(1).ir()}, {Type::kI32}); }, "got 'i32 -> i32'"));
  EXPECT_TRUE(refuses([] { convert<U32>(I32(1)); }, "another scalar, got i32 to u32"));
  EXPECT_TRUE(refuses([] { bitcast<I32>(Bool(true)); }, "needs a 32-bit operand"));
  EXPECT_TRUE(refuses(
      [] { emit(OpCode::kLoad, {in().address, Bool(true).ir()}, std::vector(3, Type::kI32)); },
      "moves 1 value, or 2 or 4 of a 32-bit type, got 3"));
  const auto changes_type = [] {
    I32 x = 0;
    for_range(0, 2, carry(x), [&](I32) { x = I32(F32(1).ir()); });
  };
  EXPECT_TRUE(refuses(changes_type, "region 0 yields the wrong values: 'f32'"));
}

TEST(Verifier, RefusesValuesThatAreNotVisible) {
  const auto forgets_to_carry = [] {
    I32 x = 0;
    if_then(unknown() > 0, [&] { x = x + 1; });
    keep(x);
  };
  EXPECT_TRUE(refuses(forgets_to_carry, "is used outside the region that defines it"));
  EXPECT_TRUE(refuses([] { keep(I32()); }, "a value was never set"));

  ir::Kernel kernel = as_written([] { keep(unknown()); });
  std::swap(kernel.body.ops.front(), kernel.body.ops.back());
  EXPECT_TRUE(throws<KernelError>([&] { ir::verify(kernel); }, "is used before its definition"));
}

TEST(Verifier, RefusesWhatTheTargetLacks) {
  EXPECT_TRUE(refuses([] { issue(OpCode::kWgmmaFence); }, "sm_120 lacks this op", "sm_120"));
  EXPECT_TRUE(refuses([] { issue(OpCode::kGridWait); }, "sm_89 lacks this op", "sm_89"));
  EXPECT_TRUE(refuses([] { set_geometry({.blocks = {2, 1, 1}, .cluster = 2}); },
                      "sm_80 has no clusters", "sm_80"));
  const auto two_buffers = [] {
    for (int i = 0; i < 2; ++i) store_int(shared_buffer(DType::kI32, 15000), 1);
  };
  EXPECT_TRUE(
      refuses(two_buffers, "needs 120000 bytes of shared memory, and sm_86 has 101376", "sm_86"));
}

TEST(Verifier, RefusesWhatNoGpuCanLaunch) {
  EXPECT_TRUE(refuses([] { set_geometry({.threads = 48}); }, "whole warps, got 48 threads"));
  EXPECT_TRUE(refuses([] { set_geometry({.blocks = {1, 65536, 1}}); }, "1 x 65536 x 1 blocks"));
  EXPECT_TRUE(refuses([] { set_geometry({.blocks = {3, 1, 1}, .cluster = 2}); }, "divides the 3"));
  EXPECT_TRUE(refuses([] { in_rows(512); }, "at most 256 long"));
}

TEST(Verifier, RefusesAttributesOutOfRange) {
  EXPECT_TRUE(refuses([] { barrier_wait(16, 32); }, "numbered 0 to 15, got 16"));
  EXPECT_TRUE(refuses([] { barrier_wait(1, 64); }, "the block's 32 threads, got 64"));
  EXPECT_TRUE(refuses([] { block_index(3); }, "axes are numbered 0 to 2, got 3"));
  EXPECT_TRUE(refuses([] { shuffle_xor(unknown(), 32); }, "lanes are numbered 0 to 31, got 32"));
  EXPECT_TRUE(refuses([] { shared_buffer(DType::kU8, 8, 0); }, "up to 1024, got 0"));
  EXPECT_TRUE(refuses([] { shared_buffer(DType::kU8, 8, 2048); }, "up to 1024, got 2048"));
  EXPECT_TRUE(refuses([] { shared_buffer(DType::kI32, 1 << 30); }, "of 4294967296 bytes"));
  EXPECT_TRUE(refuses([] { emit(OpCode::kSetRegisters, {}, {}, {20}); }, "multiple of 8 from 24"));
}

TEST(Printer, ShowsRegionsAndNumbersValuesInOrder) {
  const ir::Kernel kernel = optimized([] {
    F32 x = 0.5;
    const I32 end = thread_index();
    for_range(-1, end, carry(x),
              [&](I32 i) { if_then(i != 3, carry(x), [&] { x = shuffle_xor(x, 4); }); });
    store_floats(out().as(DType::kF32), {x});
  });
  EXPECT_EQ(ir::print(kernel),
            R"(kernel probe target=sm_90a blocks=1x1x1 threads=32 cluster=1 shared_bytes=0
  %0: global = parameter out i32
  %1: f32 = constant 0.5
  %2: i32 = thread_index
  %3: i32 = constant -1
  %4: i32 = constant 1
  %5: f32 = for %3, %2, %4, %1 (%6: i32, %7: f32) {
    %8: i32 = constant 3
    %9: bool = not_equal %6, %8
    %10: f32 = if %9 {
      %11: f32 = shuffle_xor %7 mask=4
      yield %11
    } {
      yield %7
    }
    yield %10
  }
  %12: bool = constant true
  store %0, %12, %5
)");
}

TEST(Folding, DecidesWhatTheGeometryDecides) {
  const auto guarded_by = [](int limit) {
    return optimized([=] {
      set_geometry({.blocks = {3, 1, 1}, .threads = 64});
      if_then(block_index() * 64 + thread_index() < limit, [] { keep(I32(1)); });
    });
  };
  EXPECT_EQ(count_of(guarded_by(192), OpCode::kIf), 0U);
  EXPECT_EQ(count_of(guarded_by(192), OpCode::kStore), 1U);
  EXPECT_EQ(count_of(guarded_by(191), OpCode::kIf), 1U);
  EXPECT_EQ(count_of(guarded_by(0), OpCode::kStore), 0U);
}

TEST(Folding, KnowsALoopsIndexButNotWhatMayWrap) {
  const auto comparisons = [](const std::function<Bool(I32)>& guard) {
    const Body body = [&] { for_range(2, 8, [&](I32 i) { store_int(out(), i, guard(i)); }); };
    return count_of(optimized(body), OpCode::kLess);
  };
  EXPECT_EQ(comparisons([](I32 i) { return (i < 8) & (i > 1); }), 0U);
  EXPECT_EQ(comparisons([](I32 i) { return i < 7; }), 1U);
  EXPECT_EQ(comparisons([](I32 i) { return i * (1 << 28) > 0; }), 0U);
  EXPECT_EQ(comparisons([](I32 i) { return i * (1 << 29) > 0; }), 1U);
}

TEST(Folding, DropsIdentities) {
  const ir::Kernel plain = optimized([] { keep(unknown()); });
  const ir::Kernel padded = optimized([] {
    const I32 x = (0 + unknown() * 1 - 0) / 1 << 0;
    keep(bitcast<I32>(bitcast<F32>(select(x > 0, x, x)) * 1));
  });
  EXPECT_EQ(padded.body.ops.size(), plain.body.ops.size() + 2) << ir::print(padded);
  // Adding 0 turns -0 into +0.
  EXPECT_EQ(
      count_of(optimized([] { store_floats(out(), {bitcast<F32>(unknown()) + 0}); }), OpCode::kAdd),
      1U);
}

TEST(Folding, LetsNeighbouringAddressesShareOneRegister) {
  const ir::Kernel kernel = optimized([] {
    for (int i = 0; i < 4; ++i) store_int(out() + (thread_index() + 32 * i + 1) * 2, 1);
  });
  EXPECT_EQ(count_of(kernel, OpCode::kMul), 1U) << ir::print(kernel);
  EXPECT_EQ(count_of(kernel, OpCode::kAdd), 0U) << ir::print(kernel);
}

// Addresses have 64 bits, so a part of an index cannot wrap there as it does in the index.
TEST(Folding, KeepsAnIndexWholeIfItsPartsMayWrap) {
  const ir::Kernel kernel = optimized([] {
    constexpr int kLeast = std::numeric_limits<int32_t>::min();
    const I32 index = ((unknown() * 4) | kLeast) + kLeast;
    keep(load_int((in().as(DType::kU8) + index).as(DType::kI32)));
  });
  EXPECT_EQ(run_in_simulator(kernel)[5], 5);
}

TEST(Merging, JoinsEqualOpsWithinSightOfEachOther) {
  ir::Kernel kernel = as_written([] {
    const I32 x = unknown();
    keep(x ^ 5);
    keep(x ^ 5);
    if_else(x > 0, [&] { keep((x ^ 5) | 3); }, [&] { keep((x ^ 5) | 3); });
    keep(shuffle_xor(x, 1) - shuffle_xor(x, 2));
  });
  ir::merge_common_subexpressions(kernel);
  ir::verify(kernel);
  EXPECT_EQ(count_of(kernel, OpCode::kXor), 1U);
  EXPECT_EQ(count_of(kernel, OpCode::kOr), 2U);
  EXPECT_EQ(count_of(kernel, OpCode::kShuffleXor), 2U);
}

TEST(Merging, JoinsLoadsOnlyFromInputs) {
  ir::Kernel kernel = as_written([] {
    for (int i = 0; i < 2; ++i) keep(load_int(in()) + load_int(out()));
  });
  ir::merge_common_subexpressions(kernel);
  EXPECT_EQ(count_of(kernel, OpCode::kLoadInvariant), 1U);
  EXPECT_EQ(count_of(kernel, OpCode::kLoad), 2U);
}

TEST(DeadCode, KeepsOnlyEffectsAndWhatTheyNeed) {
  ir::Kernel kernel = as_written([] {
    I32 unused = load_int(out());
    for_range(0, 4, carry(unused), [&](I32 i) { unused = unused ^ i; });
    for_range(0, 4, [](I32 i) { if_then(i > 1, [] { sync_block(); }); });
  });
  ir::remove_dead_code(kernel);
  ir::verify(kernel);
  EXPECT_EQ(count_of(kernel, OpCode::kLoad) + count_of(kernel, OpCode::kXor), 0U);
  EXPECT_EQ(count_of(kernel, OpCode::kFor), 1U);
  EXPECT_EQ(count_of(kernel, OpCode::kBarrier), 1U);
}

TEST(SharedMemory, PlacesTheStrictestAlignmentFirstAndSkipsTheUnused) {
  const ir::Kernel kernel = optimized([] {
    shared_buffer(DType::kU8, 4096);
    for (const int alignment : {8, 1024, 16})
      store_int(shared_buffer(DType::kI32, 5, alignment), 1);
  });
  std::vector<int64_t> offsets;
  for (const ir::Op& buffer : ops_of(kernel, OpCode::kSharedBuffer)) {
    offsets.push_back(buffer.attributes[2]);
  }
  EXPECT_EQ(offsets, (std::vector<int64_t>{56, 0, 32}));
  EXPECT_EQ(kernel.shared_bytes, 76);
}

TEST(Registers, ALoopTakesOverOnlyWhatNothingElseNeeds) {
  I32 spent, needed, outer, x, y, z, carried;
  const std::vector<int> registers = ir::assign_registers(as_written([&] {
    z = outer = unknown();
    for_range(0, 2, [&](I32) {
      x = spent = unknown();
      y = needed = unknown();
      for_range(0, 2, carry(x, y, z), [&](I32) { carried = x; });
      keep(needed);
    });
  }));
  const auto of = [&](I32 value) { return registers[value.ir().id]; };
  EXPECT_EQ(of(x), of(carried));
  EXPECT_EQ(of(x), of(spent));
  EXPECT_NE(of(y), of(needed));
  EXPECT_NE(of(z), of(outer));
}

TEST(Registers, AccumulatorsStayInPlaceAroundALoop) {
  const ir::Kernel kernel = as_written([] {
    const Pointer tile = shared_buffer(DType::kBf16, 64 * 64, 1024);
    F32 a = 0, b = 0, c = 0, d = 0;
    for_range(0, 4, carry(a, b, c, d), [&](I32) {
      ir::Values sums = {a.ir(), b.ir(), c.ir(), d.ir()};
      for (int k = 0; k < 2; ++k) sums = wgmma({tile.address}, tile, 8, sums);
      a = F32(sums[0]), b = F32(sums[1]), c = F32(sums[2]), d = F32(sums[3]);
    });
  });
  const std::vector<int> registers = ir::assign_registers(kernel);
  const ir::Values results = ops_of(kernel, OpCode::kFor).at(0).results;
  ASSERT_EQ(count_of(kernel, OpCode::kWgmmaShared), 2U);
  for (const ir::Op& product : ops_of(kernel, OpCode::kWgmmaShared)) {
    for (size_t i = 0; i < results.size(); ++i) {
      EXPECT_EQ(registers[product.results[i].id], registers[results[i].id]);
    }
  }
}

TEST(Passes, KeepTheMeaningOfRandomPrograms) {
  for (uint32_t seed = 0; seed < 600; ++seed) {
    const ir::Kernel written = as_written(RandomProgram(seed));
    ir::Kernel kernel = written;
    ir::optimize(kernel);
    ASSERT_TRUE(run_in_simulator(kernel) == run_in_simulator(written))
        << "seed " << seed << "\n"
        << ir::print(written) << "became\n"
        << ir::print(kernel);
  }
}

}  // namespace
}  // namespace quark::test
