#include "runtime/hardware.h"

#include <algorithm>

#include "lang/simd_matrix.h"
#include "lang/warp_matrix.h"

namespace quark::test {
namespace {

struct WarpHardware : Hardware {
  WarpHardware() : Hardware(ir::Capability::kMmaSync) {}
};

using SimdHardware = Hardware;

struct ClusterHardware : Hardware {
  ClusterHardware() : Hardware(ir::Capability::kClusters) {}
};

TEST_P(Hardware, Shuffles) {
  EXPECT_EQ(map(counting(32), DType::kF32, [](F32 x) { return shuffle_xor(x, 21); }),
            tabulate(32, [](int lane) { return (lane ^ 21) + 1; }));
  EXPECT_EQ(map(counting(32), DType::kF32, [](F32 x) { return shuffle_from(x, 7); }),
            Floats(32, 8));
}

// Far more blocks than are resident at once, each of which needs the one before.
TEST_P(WarpHardware, CountersOrderBlocks) {
  constexpr int kBlocks = 600;
  constexpr int kThreads = 1024;
  const int blocks = GetParam() == "sim" ? 8 : kBlocks;
  const Argument counters = input(DType::kF32, {blocks + 1}, Floats(blocks + 1));
  const Argument sums = input(DType::kF32, {kThreads}, Floats(kThreads));
  launch({.blocks = {blocks, 1, 1}, .threads = kThreads}, [&] {
    const Pointer own = counters.output().as(DType::kI32) + block_index();
    if_then(thread_index() == 0, [&] { await(own, min(block_index(), 1)); });
    sync_block();
    const Pointer sum = sums.output() + (thread_index() + 32 * block_index()) % kThreads;
    store_floats(sum, {load_float(sum) + 1});
    sync_block();
    signal(own + 1, thread_index() == 0);
  });
  EXPECT_EQ(read(sums), Floats(kThreads, static_cast<float>(blocks)));
}

TEST_P(Hardware, ConversionsRoundToEvenAndSaturate) {
  const float nan = std::numeric_limits<float>::quiet_NaN();
  const float infinity = std::numeric_limits<float>::infinity();
  const Floats values = {0.5F, 1.5F, 2.5F, -1.5F, 254.6F, 300, 1e20F, -1e20F, nan};
  const auto same = [](F32 x) { return x; };
  EXPECT_EQ(map(values, DType::kU8, same), Floats({0, 2, 2, 0, 255, 255, 255, 0, 0}));
  EXPECT_EQ(map(values, DType::kF32, [](F32 x) { return convert<F32>(convert<I32>(x)); }),
            Floats({0, 2, 2, -2, 255, 300, 0x1p31F, -0x1p31F, 0}));
  EXPECT_EQ(map(values, DType::kF32, [](F32 x) { return convert<F32>(convert<U32>(x)); }),
            Floats({0, 2, 2, 0, 255, 300, 0x1p32F, 0, 0}));
  EXPECT_EQ(map({257, 259, -257.5F}, DType::kBf16, same), Floats({256, 260, -258}));
  EXPECT_EQ(map({2049, 2051, 1e5F, 0x1.8p-24F}, DType::kF16, same),
            Floats({2048, 2052, infinity, 0x1p-23F}));
}

TEST_P(Hardware, BytesOfI8RoundSaturateAndKeepTheirOrder) {
  const Floats values = tabulate(128, [](int i) { return (i - 64) * 2.5; });
  const Floats rounded =
      tabulate(128, [&](int i) { return std::clamp(std::rint(values[i]), -128.0F, 127.0F); });
  const Argument in = input(DType::kF32, {128}, values);
  const Argument bytes = input(DType::kI8, {128}, values);
  const Argument narrowed = output(DType::kI8, 128);
  const Argument widened = output(DType::kF32, 128);
  launch({}, [&] {
    const I32 first = thread_index() * 4;
    store_floats(narrowed.output() + first, load_floats(in.input() + first, 4));
    store_floats(widened.output() + first, load_floats(bytes.input() + first, 4));
  });
  EXPECT_EQ(read(narrowed), rounded);
  EXPECT_EQ(read(widened), rounded);
  EXPECT_EQ(map({-200, -1.5F, 126.6F}, DType::kI8, [](F32 x) { return x; }),
            Floats({-128, -2, 127}));
  EXPECT_EQ(map({-2, 3}, DType::kF32, [](F32 x) { return lang::abs(x); }), Floats({2, 3}));
}

TEST_P(Hardware, PairsKeepTheLowerAddressInTheLowHalf) {
  for (const DType half : kHalves) {
    const Argument in = input(half, {64}, counting(64));
    const Argument out = output(half, 64);
    launch({}, [&] {
      const std::vector<F32> pair = load_floats(in.input() + thread_index() * 2, 2);
      store_floats(out.output() + thread_index() * 2, {pair[0] * 2, pair[1] * -1});
    });
    EXPECT_EQ(read(out), tabulate(64, [](int i) { return (i + 1) * (i % 2 == 0 ? 2 : -1); }));
  }
}

TEST_P(Hardware, MinimumAndMaximumIgnoreNan) {
  const Floats values = {-1, 1, std::numeric_limits<float>::quiet_NaN()};
  EXPECT_EQ(map(values, DType::kF32, [](F32 x) { return min(x, 0.5F); }), Floats({-1, 0.5F, 0.5F}));
  EXPECT_EQ(map(values, DType::kF32, [](F32 x) { return max(0.5F, x); }), Floats({0.5F, 1, 0.5F}));
}

TEST_P(Hardware, Approximations) {
  const Floats values = tabulate(32, [](int i) { return (i + 1) * 0.097; });
  const auto check = [&](F32 (*function)(F32, Location), double (*exact)(double), double error) {
    const Floats got =
        map(values, DType::kF32, [&](F32 x) { return function(x, Location::current()); });
    for (size_t i = 0; i < values.size(); ++i) EXPECT_NEAR(got[i], exact(values[i]), error);
  };
  check(lang::exp2, [](double x) { return std::exp2(x); }, 1e-5);
  check(lang::log2, [](double x) { return std::log2(x); }, 1e-5);
  check(lang::sqrt, [](double x) { return std::sqrt(x); }, 1e-5);
  check(lang::rsqrt, [](double x) { return 1 / std::sqrt(x); }, 1e-5);
  check(lang::reciprocal, [](double x) { return 1 / x; }, 1e-5);
  check(lang::sin, [](double x) { return std::sin(x); }, 1e-5);
  check(lang::cos, [](double x) { return std::cos(x); }, 1e-5);
  check(lang::tanh, [](double x) { return std::tanh(x); }, 0x1p-11);
  EXPECT_EQ(map({-130}, DType::kF32, [](F32 x) { return lang::exp2(x); }), Floats({0}));
}

TEST_P(SimdHardware, Product) {
  const Floats a = small_integers(8 * 16, 1);
  const Floats b = small_integers(16 * 8, 2);
  const Argument left = input(DType::kF32, {8, 16}, a);
  const Argument right = input(DType::kF32, {16, 8}, b);
  const Argument out = output(DType::kF32, 64);
  launch({}, [&] {
    Tile sum = Tile::zeros({0, 0, 8, 8});
    multiply_add(sum, load(input_matrix(left), {0, 0, 8, 16}),
                 load(input_matrix(right), {0, 0, 16, 8}));
    store_floats(lane_pair(out.output(), 8, 0, 0), sum.registers());
  });
  EXPECT_EQ(read(out), product(a, b, 8, 16, /*transposed=*/true));
}

TEST_P(WarpHardware, NamedBarrierHandsOverFromOneWarpToAnother) {
  const Argument out = output(DType::kI32, 32);
  launch({.threads = 96}, [&] {
    const Pointer shared = shared_buffer(DType::kI32, 32);
    if_then(warp_index() == 2, [&] {
      store_int(shared + lane_index(), thread_index());
      barrier_arrive(3, 64);
    });
    if_then(warp_index() == 0, [&] {
      barrier_wait(3, 64);
      store_int(out.output() + lane_index(), load_int(shared + lane_index()));
    });
  });
  EXPECT_EQ(read(out), tabulate(32, [](int lane) { return 64 + lane; }));
}

TEST_P(WarpHardware, AsyncCopyFillsWithZerosWhereItsGuardIsFalse) {
  const Argument in = input(DType::kF32, {128}, counting(128));
  const Argument out = output(DType::kF32, 128);
  launch({}, [&] {
    const Pointer shared = shared_buffer(DType::kF32, 128);
    const I32 first = thread_index() * 4;
    copy_async(shared + first, in.input() + first, thread_index() % 3 != 0);
    issue(OpCode::kCopyCommit);
    issue(OpCode::kCopyCommit);
    issue(OpCode::kCopyWait, {1});
    sync_block();
    dump_rows(out, shared, 4);
  });
  EXPECT_EQ(read(out), tabulate(128, [](int i) { return i / 4 % 3 != 0 ? i + 1 : 0; }));
}

TEST_P(WarpHardware, LoadMatrix) {
  for (const int count : {1, 2, 4}) {
    for (const bool transposed : {false, true}) {
      const Argument in = input(DType::kF16, {32, 8}, counting(256));
      const Argument out = output(DType::kF16, count * 64);
      launch({}, [&] {
        const Pointer shared = shared_buffer(DType::kF16, 256);
        const I32 first = thread_index() * 8;
        store_values(shared + first, load_values(in.input() + first, Type::kF16x2, 4));
        sync_block();
        // The lanes name the rows last to first.
        const ir::Values fragments = emit(OpCode::kLoadMatrix, {(shared + (248 - first)).address},
                                          std::vector(count, Type::kF16x2), {transposed ? 1 : 0});
        for (int i = 0; i < count; ++i) {
          store_values(lane_pair(out.output(), 8, 8 * i, 0), {fragments[i]});
        }
      });
      EXPECT_EQ(read(out), tabulate(count * 64, [&](int i) {
                  const int row = transposed ? i % 8 : i / 8 % 8;
                  const int column = transposed ? i / 8 % 8 : i % 8;
                  return (31 - i / 64 * 8 - row) * 8 + column + 1;
                }));
    }
  }
}

TEST_P(WarpHardware, Mma) {
  for (const DType half : kHalves) {
    const Floats a = small_integers(16 * 16, 1);
    const Floats b = small_integers(8 * 16, 2);
    const Argument left = input(half, {16, 16}, a);
    const Argument right = input(half, {8, 16}, b);
    const Argument addend = input(DType::kF32, {16, 8}, counting(128));
    const Argument out = output(DType::kF32, 128);
    launch({}, [&] {
      ir::Values operands = load_a_operand(left.input(), 16, 0, 0);
      for (const int k : {0, 8}) operands.push_back(load_fragment(right.input(), 16, 0, k));
      for (const int row : {0, 8}) {
        for (const F32 c : load_floats(lane_pair(addend.input(), 8, row, 0), 2)) {
          operands.push_back(c.ir());
        }
      }
      store_sums(out.output(), emit(OpCode::kMma, operands, std::vector(4, Type::kF32)));
    });
    const Floats ab = product(a, b, 8, 16);
    EXPECT_EQ(read(out), tabulate(128, [&](int i) { return ab[i] + i + 1.0; }));
  }
}

TEST_P(WarpHardware, MmaOfBytesAndIntoHalves) {
  for (const DType dtype : {DType::kI8, DType::kF16, DType::kE4m3}) {
    if (dtype == DType::kE4m3 && !has(ir::Capability::kFp8)) continue;
    const int depth = slice_columns(dtype);
    const Floats a = small_integers(16 * depth, 1);
    const Floats b = small_integers(8 * depth, 2);
    const Argument left = input(dtype, {16, depth}, a);
    const Argument right = input(dtype, {8, depth}, b);
    const Argument out = output(DType::kF32, 128);
    launch({}, [&] {
      const auto load_slice = [&](const Argument& matrix) {
        PackedTile tile(matrix.extent(0), depth, size_of(dtype));
        for (int i = 0; i < matrix.extent(0) / 4; ++i)
          tile.fragment(i / 2, i % 2) =
              load_fragment(matrix.input(), depth, i / 2 * 8, i % 2 * depth / 2);
        return tile;
      };
      lang::Run run({0, 0, 16, 8}, dtype);
      run.multiply_add(load_slice(left), load_slice(right));
      store_sums(out.output(), values_of(run.total().registers()));
    });
    EXPECT_EQ(read(out), product(a, b, 8, depth)) << name_of(dtype);
  }
}

TEST_P(ClusterHardware, TmaLoadSwizzlesAndPadsWithZeros) {
  const auto as_extents = [](const Shape& shape) {
    return ir::Extents(shape.begin(), shape.end());
  };
  const Shape extents = {40, 4, 3, 2, 2};
  const Shape strides = {1, 48, 192, 576, 1152};
  const Shape box = {32, 3, 2, 2, 2};
  const Argument in = input(DType::kF32, {2304}, counting(2304));
  for (int rank = 1; rank <= 5; ++rank) {
    for (const Shape& corner :
         {Shape{4, 1, 0, 0, 0}, Shape{-8, -1, -1, 0, -1}, Shape{16, 2, 2, 1, 0}, Shape(5, 64)}) {
      SCOPED_TRACE("rank " + std::to_string(rank) + " at " + to_string(corner));
      const auto cut = [&](const Shape& all) { return Shape(all.begin(), all.begin() + rank); };
      const int count = static_cast<int>(element_count(cut(box)));
      const Argument out = output(DType::kF32, count);
      launch({}, [&] {
        const Pointer shared = shared_buffer(DType::kF32, count, 1024);
        const Mbarriers landed(1, 1);
        publish_mbarriers();
        if_then(thread_index() == 0, [&] {
          const MappedTensor map =
              mapped(in, {as_extents(cut(extents)), as_extents(cut(strides)), cut(box)});
          emit(OpCode::kPrefetchTensorMap, {map.map}, {});
          landed[0].arrive_expecting(count * 4);
          copy_box(shared, landed[0], map, std::vector<I32>(corner.begin(), corner.begin() + rank));
        });
        landed[0].wait(0);
        dump_rows(out, shared, count / 32);
      });
      EXPECT_EQ(read(out), swizzle(tabulate(count, [&](int64_t i) -> int64_t {
                  int64_t element = 0;
                  for (int axis = 0; axis < rank; i /= box[axis++]) {
                    const int64_t coordinate = corner[axis] + i % box[axis];
                    if (coordinate < 0 || coordinate >= extents[axis]) return 0;
                    element += coordinate * strides[axis];
                  }
                  return element + 1;
                })));
    }
  }
}

// Each block fetches half of its cluster's 16 rows, for both. Its peer's half may land before it
// has expected any bytes.
TEST_P(ClusterHardware, Multicast) {
  const Argument in = input(DType::kF32, {32, 32}, counting(1024));
  const Argument out = output(DType::kF32, 4 * 512);
  launch({.blocks = {4, 1, 1}, .cluster = 2}, [&] {
    const Pointer shared = shared_buffer(DType::kF32, 512, 1024);
    const Mbarriers landed(1, 1);
    publish_mbarriers();
    if_then(thread_index() == 0, [&] {
      copy_box(shared + cluster_rank() * 256, landed[0], mapped_by_rows(in, 8),
               {0, block_index() * 8}, 0b11);
      landed[0].arrive_expecting(2048);
    });
    landed[0].wait(0);
    dump_rows(out, shared, 16);
    sync_cluster();
  });
  EXPECT_EQ(read(out), swizzle(tabulate(2048, [](int i) { return i / 1024 * 512 + i % 512 + 1; })));
}

TEST_P(ClusterHardware, MbarrierPhasesPaceAProducerAndAConsumer) {
  constexpr int kSteps = 7;
  const Argument out = output(DType::kI32, kSteps * 32);
  launch({.threads = 64}, [&] {
    const Pointer slot = shared_buffer(DType::kI32, 32) + lane_index();
    const Mbarriers barriers(2, 32);
    const Mbarrier full = barriers[0];
    const Mbarrier empty = barriers[1];
    publish_mbarriers();
    for_range(0, kSteps, [&](I32 step) {
      const I32 index = step * 32 + lane_index();
      const auto produce = [&] {
        empty.wait(step + 1);  // A fresh barrier counts as having finished an odd phase.
        store_int(slot, index + 1);
        full.arrive(true);
      };
      const auto consume = [&] {
        full.wait(step);
        store_int(out.output() + index, load_int(slot));
        empty.arrive(true);
      };
      if_else(warp_index() == 1, produce, consume);
    });
  });
  EXPECT_EQ(read(out), counting(kSteps * 32));
}

TEST_P(ClusterHardware, RemoteLoadsAndArrivals) {
  const Argument in = input(DType::kF32, {512}, counting(512));
  const Argument out = output(DType::kF32, 512);
  launch({.blocks = {4, 1, 1}, .cluster = 4}, [&] {
    const Pointer slot = shared_buffer(DType::kF32, 128) + thread_index() * 4;
    const Mbarriers fetched(1, 32);
    publish_mbarriers();
    const I32 first = block_index() * 128 + thread_index() * 4;
    store_floats(slot, load_floats(in.input() + first, 4));
    sync_cluster();
    const I32 next = (cluster_rank() + 1) % 4;
    store_values(out.output() + first, load_remote(slot, next, Type::kF32, 4));
    fetched[0].arrive_in_block(next, true);
    fetched[0].wait(0);
  });
  EXPECT_EQ(read(out), tabulate(512, [](int i) { return (i + 128) % 512 + 1; }));
}

TEST_P(ClusterHardware, RemoteStoresCountTheirBytes) {
  for (const int width : {1, 2, 4}) {
    const int share = 32 * width;
    const Argument in = input(DType::kF32, {4 * share}, counting(4 * share));
    const Argument out = output(DType::kF32, 4 * share);
    launch({.blocks = {4, 1, 1}, .cluster = 4}, [&] {
      const Pointer inbox = shared_buffer(DType::kF32, share);
      const Mbarriers delivered(1, 1);
      publish_mbarriers();
      const I32 first = thread_index() * width;
      store_remote(inbox + first, delivered[0], (cluster_rank() + 3) % 4,
                   load_values(in.input() + (block_index() * share + first), Type::kF32, width));
      if_then(thread_index() == 0, [&] { delivered[0].arrive_expecting(share * 4); });
      delivered[0].wait(0);
      dump_rows(out, inbox, width);
    });
    EXPECT_EQ(read(out), tabulate(4 * share, [&](int i) { return (i + share) % (4 * share) + 1; }));
  }
}

TEST_P(ClusterHardware, GridWaitShowsThePreviousKernelsWrites) {
  const Argument values = input(DType::kF32, {32}, counting(32));
  for (int kernel = 0; kernel < 8; ++kernel) {
    launch({}, [&] {
      let_next_kernel_start();
      wait_for_previous_kernel();
      const Pointer own = values.output() + thread_index();
      store_floats(own, {load_float(own) * 2});
    });
  }
  EXPECT_EQ(read(values), tabulate(32, [](int i) { return (i + 1) * 256; }));
}

TEST_P(Hardware, PickBytes) {
  const auto picked = [](F32 x) {
    return convert<F32>(pick_bytes(0x04000201, 0x08070605, convert<U32>(x)));
  };
  EXPECT_EQ(map({0x2210, 0x2734}, DType::kF32, picked), Floats({0x0201, 0x080405}));
}

INSTANTIATE_TEST_SUITE_P(On, Hardware, ::testing::Values("sim", "cuda", "metal"), kNameOfDevice);
INSTANTIATE_TEST_SUITE_P(On, SimdHardware, ::testing::Values("metal"), kNameOfDevice);
INSTANTIATE_TEST_SUITE_P(On, WarpHardware, kDevices, kNameOfDevice);
INSTANTIATE_TEST_SUITE_P(On, ClusterHardware, kDevices, kNameOfDevice);

}  // namespace
}  // namespace quark::test
