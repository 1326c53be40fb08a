#include "lang/warpgroup_matrix.h"
#include "runtime/hardware.h"

namespace quark::test {
namespace {

struct WarpgroupHardware : Hardware {
  WarpgroupHardware() : Hardware(ir::Capability::kWgmma) {}

  /// Multiplies a warpgroup's operand in registers, one word throughout, by 8 columns of `b`.
  Floats multiply_uniform(Type type, uint32_t word, float b, float addend) {
    const Argument out = output(DType::kF32, 64 * 8);
    const Argument in = input(DType::kF32, {4}, Floats(4, addend));
    launch({.threads = 128}, [&] {
      const Pointer right = shared_buffer(DType::kE4m3, 1024, 1024);
      store_floats(right + thread_index() * 8, std::vector<F32>(8, b));
      issue(OpCode::kProxyFence);
      sync_block();
      const ir::Values left(4, reinterpret(U32(word).ir(), type));
      ir::Values sums = values_of(load_floats(in.input(), 4));
      issue(OpCode::kWgmmaFence);
      sums = wgmma(left, right, 8, sums);
      issue(OpCode::kWgmmaCommit);
      issue(OpCode::kWgmmaWait, {0});
      store_sums(out.output(), sums);
    });
    return read(out);
  }

  /// 64 rows by `columns`, in four steps of k.
  void check_wgmma(DType dtype, int columns, bool a_in_registers, bool transposed) {
    SCOPED_TRACE(std::string(name_of(dtype)) + ", N = " + std::to_string(columns));
    const int depth = 128 / size_of(dtype);
    const Floats a = small_integers(64 * depth, 1);
    const Floats b = small_integers(columns * depth, 2);
    const Argument left = input(dtype, {64, depth}, a);
    const Argument right = input(dtype, {columns, depth}, b);
    const Argument out = output(DType::kF32, 64 * columns);
    launch({.threads = 128}, [&] {
      const Pointer shared_a = shared_buffer(dtype, 64 * depth, 1024);
      const Pointer shared_b = shared_buffer(dtype, (8 + columns) * depth, 1024) + 8 * depth;
      const Mbarriers landed(1, 1);
      publish_mbarriers();
      if_then(thread_index() == 0, [&] {
        landed[0].arrive_expecting((64 + columns) * 128);
        copy_box(shared_a, landed[0], mapped_by_rows(left, 64), {0, 0});
        copy_box(shared_b, landed[0], mapped_by_rows(right, columns), {0, 0});
      });
      landed[0].wait(0);

      std::vector<ir::Values> steps;
      for (int k = 0; k < depth; k += depth / 4) {
        steps.push_back(a_in_registers
                            ? load_a_operand(left.input(), depth, thread_index() / 32 * 16, k)
                            : ir::Values{(shared_a + k).address});
      }
      issue(OpCode::kWgmmaFence);
      ir::Values sums;
      for (int k = 0; k < depth; k += depth / 4) {
        sums = wgmma(steps[4 * k / depth], shared_b + (transposed ? k * 64 : k), columns, sums,
                     transposed);
      }
      issue(OpCode::kWgmmaCommit);
      issue(OpCode::kWgmmaWait, {0});
      store_sums(out.output(), sums);
    });
    EXPECT_EQ(read(out), product(a, b, columns, depth, transposed));
  }
};

TEST_P(WarpgroupHardware, WgmmaFromSharedMemory) {
  for (const DType half : kHalves) {
    for (const int columns : {8, 72, 256}) check_wgmma(half, columns, false, false);
  }
}

TEST_P(WarpgroupHardware, WgmmaFromRegisters) {
  for (const DType half : kHalves) check_wgmma(half, 128, true, false);
}

TEST_P(WarpgroupHardware, WgmmaTransposed) {
  for (const DType half : kHalves) {
    for (const bool a_in_registers : {false, true}) check_wgmma(half, 64, a_in_registers, true);
  }
}

TEST_P(WarpgroupHardware, Fp8ConversionsRoundToEvenAndSaturate) {
  const Floats values = {17, 19, -1000, 0x1.8p-9F, 0x1p-11F, 448, -0.3F, 1};
  const Floats rounded = {16, 20, -448, 0x1p-8F, 0, 448, -0.3125F, 1};
  EXPECT_EQ(map(values, DType::kE4m3, [](F32 x) { return x; }), rounded);

  const Argument wide = input(DType::kF32, {8}, values);
  const Argument narrow = output(DType::kE4m3, 8);
  const Argument back = output(DType::kF32, 16);
  launch({},
         [&] { store_floats(narrow.output(), load_floats(wide.input(), 8), thread_index() == 0); });
  launch({}, [&] {
    store_floats(back.output(), load_floats(narrow.input(), 8), thread_index() == 0);
    const I32 own = thread_index() % 8;
    store_floats(back.output() + (own + 8), {load_float(narrow.input() + own)}, thread_index() < 8);
  });
  EXPECT_EQ(read(back), tabulate(16, [&](int i) { return rounded[i % 8]; }));
}

TEST_P(WarpgroupHardware, Fp8Wgmma) {
  for (const bool a_in_registers : {false, true})
    check_wgmma(DType::kE4m3, 72, a_in_registers, false);
  EXPECT_EQ(multiply_uniform(Type::kE5m2x4, 0x3D3D3D3D, 2, 1), Floats(512, 32 * 1.25F * 2 + 1));
}

TEST_P(WarpgroupHardware, Fp8WgmmaKeepsFourteenBits) {
  constexpr uint32_t kOnes = 0x38383838;
  EXPECT_EQ(multiply_uniform(Type::kE4m3x4, kOnes, 1, 8192), Floats(512, 8192 + 32));
  EXPECT_EQ(multiply_uniform(Type::kE4m3x4, kOnes, 1, 16384), Floats(512, 16384));
}

TEST_P(WarpgroupHardware, Fp8WgmmaSumsInHalves) {
  constexpr uint32_t kOnes = 0x38383838;
  const Argument out = output(DType::kF32, 64 * 8);
  launch({.threads = 128}, [&] {
    const SharedTile right = SharedTile::allocate(DType::kE4m3, 8, 128, 1);
    store_floats(right.base + thread_index() * 8,
                 std::vector(8, convert<F32>(thread_index() / 16 + 1)));
    issue(OpCode::kProxyFence);
    sync_block();
    PackedTile left(16, 64, 1);
    for (int i = 0; i < 8; ++i)
      left.fragment(i % 2, i / 2) = reinterpret(U32(kOnes).ir(), Type::kE4m3x4);
    PackedTile sums = start_f16_multiply({0, 0, 16, 8}, left, right);
    wait_for_wgmmas(0);
    for (const int row : {0, 1})
      sums.fragment(row, 0) = add_pairs(sums.fragment(row, 0), pack({0.5, 0.5}, DType::kF16));
    store_sums(out.output(), values_of(unpack(sums, {0, 0, 16, 8}).registers()));
  });
  EXPECT_EQ(read(out),
            tabulate(64 * 8, [](int i) { return 64.0F * static_cast<float>(i % 8 + 1) + 0.5F; }));
}

// Columns from 64 on come from ordinary stores, after a gap.
TEST_P(WarpgroupHardware, WgmmaTransposedWithAnExtension) {
  const Floats a = small_integers(64 * 16, 1);
  const Floats b = small_integers(16 * 64, 2);
  const Argument left = input(DType::kBf16, {64, 16}, a);
  const Argument right = input(DType::kBf16, {16, 64}, b);
  const Argument out = output(DType::kF32, 64 * 72);
  launch({.threads = 128}, [&] {
    const Pointer shared = shared_buffer(DType::kBf16, 64 * 64, 1024);
    const Mbarriers landed(1, 1);
    store_floats(shared + (thread_index() * 8 + 48 * 64), std::vector<F32>(8, 3));
    issue(OpCode::kProxyFence);
    publish_mbarriers();
    if_then(thread_index() == 0, [&] {
      emit(OpCode::kPrefetch, {right.input().address}, {}, {2048});
      landed[0].arrive_expecting(2048);
      copy_box(shared, landed[0], mapped_by_rows(right, 16), {0, 0});
    });
    landed[0].wait(0);
    const ir::Values fragments = load_a_operand(left.input(), 16, thread_index() / 32 * 16, 0);
    issue(OpCode::kWgmmaFence);
    const ir::Values sums = wgmma(fragments, shared, 72, {}, true, 48 * 128);
    issue(OpCode::kWgmmaCommit);
    issue(OpCode::kWgmmaWait, {0});
    store_sums(out.output(), sums);
  });
  const Floats extended =
      tabulate(16 * 72, [&](int i) { return i % 72 < 64 ? b[i / 72 * 64 + i % 72] : 3; });
  EXPECT_EQ(read(out), product(a, extended, 72, 16, true));
}

INSTANTIATE_TEST_SUITE_P(On, WarpgroupHardware, kDevices, kNameOfDevice);

}  // namespace
}  // namespace quark::test
