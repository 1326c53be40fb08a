// Each hardware op against a plain computation, in the simulator and on a GPU. The simulator shares
// its authors' beliefs about layouts and protocols; a pass on both shows that they are true.
#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <limits>
#include <map>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "lang/math.h"
#include "runtime/device.h"
#include "runtime/transfer.h"
#include "sim/instructions.h"
#include "support/gpu.h"

namespace quark::test {
namespace {

using Floats = std::vector<float>;
using ir::Type;

constexpr std::array kHalves = {DType::kF16, DType::kBf16};

Floats counting(int64_t count) {
  Floats values(count);
  std::iota(values.begin(), values.end(), 1.0F);
  return values;
}

/// Their products and sums are exact in any order.
Floats small_integers(int count, unsigned seed) {
  std::mt19937 random(seed);
  Floats values(count);
  for (float& value : values) value = static_cast<float>(random() % 17) - 8;
  return values;
}

Floats tabulate(int count, const std::function<double(int)>& value_at) {
  Floats values(count);
  for (int i = 0; i < count; ++i) values[i] = static_cast<float>(value_at(i));
  return values;
}

/// `b` is `columns` x `depth`, or if transposed `depth` x `columns`.
Floats product(const Floats& a, const Floats& b, int columns, int depth, bool transposed = false) {
  return tabulate(static_cast<int>(a.size()) / depth * columns, [&](int i) {
    const int n = i % columns;
    float sum = 0;
    for (int k = 0; k < depth; ++k) {
      sum += a[i / columns * depth + k] * b[transposed ? k * columns + n : n * depth + k];
    }
    return sum;
  });
}

/// Rows of 32 floats as the 128-byte swizzle lays them out.
Floats swizzle(const Floats& rows) {
  return tabulate(static_cast<int>(rows.size()), [&](int i) { return rows[i ^ (i / 32 % 8 * 4)]; });
}

/// This lane's pair of the 8 x 8 matrix with that corner.
Pointer lane_pair(const Pointer& matrix, int stride, I32 row, I32 column) {
  return matrix + ((row + lane_index() / 4) * stride + column + lane_index() % 4 * 2);
}

ir::Value load_fragment(const Pointer& matrix, int stride, I32 row, I32 column) {
  const I32 own =
      (row + lane_index() / 4) * stride + column + lane_index() % 4 * (4 / size_of(matrix.dtype));
  return load_values(matrix + own, packed_type(matrix.dtype), 1)[0];
}

ir::Values load_left_operand(const Pointer& matrix, int stride, I32 row, int column) {
  ir::Values fragments;
  for (int i = 0; i < 4; ++i) {
    fragments.push_back(load_fragment(matrix, stride, row + i % 2 * 8,
                                      column + i / 2 * 16 / size_of(matrix.dtype)));
  }
  return fragments;
}

/// The warp's 16 rows of a product.
void store_sums(const Pointer& matrix, const ir::Values& sums) {
  const int columns = 2 * static_cast<int>(sums.size());
  for (int i = 0; i < columns / 4; ++i) {
    const I32 row = thread_index() / 32 * 16 + i % 2 * 8;
    store_values(lane_pair(matrix, columns, row, i / 2 * 8), {sums[2 * i], sums[2 * i + 1]});
  }
}

/// One warp copies rows of 32 floats, to the block's own part of `to`.
void dump_rows(const Argument& to, const Pointer& from, int rows) {
  for (int row = 0; row < rows; ++row) {
    const I32 index = row * 32 + thread_index();
    store_floats(to.output() + (block_index() * (rows * 32) + index), {load_float(from + index)});
  }
}

class Hardware : public ::testing::TestWithParam<std::string> {
 protected:
  explicit Hardware(ir::Capability needed = ir::Capability::kWarpMatrix) : needed_(needed) {}

  void SetUp() override {
    if (GetParam() == "cuda") {
      SKIP_WITHOUT_GPU();
    }
    device_ = open_device(GetParam(), GetParam() == "sim" ? "sm_90a" : "");
    const ir::Target target = device_->info().target.value();
    if (!target.has(needed_)) GTEST_SKIP() << target.name() << " lacks these ops";
    stream_ = device_->create_stream();
  }

  Argument input(DType dtype, const Shape& shape, const Floats& values) {
    return add(make_tensor(*stream_, dtype, shape, values));
  }

  /// Filled with ones bits, which no test expects.
  Argument output(DType dtype, int64_t count) {
    const Tensor tensor = Tensor::empty(*device_, dtype, {count});
    stream_->fill(tensor, std::byte{0xFF});
    return add(tensor);
  }

  void launch(const ir::Geometry& geometry, const std::function<void()>& body) {
    const auto kernel = std::make_shared<const ir::Kernel>(
        build_kernel("hardware", device_->info().target.value(), [&] {
          set_geometry(geometry);
          body();
        }));
    std::vector<Tensor> arguments;
    for (const ir::Parameter& parameter : kernel->parameters) {
      arguments.push_back(tensors_.at(parameter.name));
    }
    stream_->submit(Launch{kernel, arguments});
  }

  Floats read(const Argument& argument) {
    return download_floats(*stream_, tensors_.at(argument.name));
  }

  /// Gives each of up to 32 values to a lane.
  Floats map(const Floats& values, DType result, const std::function<F32(F32)>& function) {
    const int count = static_cast<int>(values.size());
    const Argument in = input(DType::kF32, {count}, values);
    const Argument out = output(result, count);
    launch({}, [&] {
      const Bool used = thread_index() < count;
      const F32 value = function(load_float(in.input() + thread_index(), used));
      store_floats(out.output() + thread_index(), {value}, used);
    });
    return read(out);
  }

 private:
  Argument add(const Tensor& tensor) {
    const std::string name = "tensor" + std::to_string(tensors_.size());
    tensors_[name] = tensor;
    return {name, tensor.dtype(), tensor.shape(), tensor.strides()};
  }

  ir::Capability needed_;
  std::shared_ptr<Device> device_;
  std::unique_ptr<Stream> stream_;
  std::map<std::string, Tensor> tensors_;
};

struct ClusterHardware : Hardware {
  ClusterHardware() : Hardware(ir::Capability::kClusters) {}
};

struct WarpgroupHardware : Hardware {
  WarpgroupHardware() : Hardware(ir::Capability::kWarpgroupMatrix) {}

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
        copy_box(shared_a, landed[0], left.mapped_by_rows(64), {0, 0});
        copy_box(shared_b, landed[0], right.mapped_by_rows(columns), {0, 0});
      });
      landed[0].wait(0);

      std::vector<ir::Values> steps;
      for (int k = 0; k < depth; k += depth / 4) {
        steps.push_back(a_in_registers
                            ? load_left_operand(left.input(), depth, thread_index() / 32 * 16, k)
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

TEST_P(Hardware, Shuffles) {
  EXPECT_EQ(map(counting(32), DType::kF32, [](F32 x) { return shuffle_xor(x, 21); }),
            tabulate(32, [](int lane) { return (lane ^ 21) + 1; }));
  EXPECT_EQ(map(counting(32), DType::kF32, [](F32 x) { return shuffle_from(x, 7); }),
            Floats(32, 8));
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

TEST_P(Hardware, NamedBarrierHandsOverFromOneWarpToAnother) {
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

TEST_P(Hardware, AsyncCopyFillsWithZerosWhereItsGuardIsFalse) {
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

TEST_P(Hardware, LoadMatrix) {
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

TEST_P(Hardware, Mma) {
  for (const DType half : kHalves) {
    const Floats a = small_integers(16 * 16, 1);
    const Floats b = small_integers(8 * 16, 2);
    const Argument left = input(half, {16, 16}, a);
    const Argument right = input(half, {8, 16}, b);
    const Argument addend = input(DType::kF32, {16, 8}, counting(128));
    const Argument out = output(DType::kF32, 128);
    launch({}, [&] {
      ir::Values operands = load_left_operand(left.input(), 16, 0, 0);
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

TEST_P(ClusterHardware, TensorCopySwizzlesAndPadsWithZeros) {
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
          const MappedTensor map = in.mapped({cut(extents), cut(strides), cut(box)});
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
      copy_box(shared + cluster_rank() * 256, landed[0], in.mapped_by_rows(8),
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

TEST_P(Hardware, PickBytes) {
  const auto picked = [](F32 x) {
    return convert<F32>(pick_bytes(0x04000201, 0x08070605, convert<U32>(x)));
  };
  EXPECT_EQ(map({0x2210, 0x2734}, DType::kF32, picked), Floats({0x0201, 0x080405}));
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
      copy_box(shared, landed[0], right.mapped_by_rows(16), {0, 0});
    });
    landed[0].wait(0);
    const ir::Values fragments = load_left_operand(left.input(), 16, thread_index() / 32 * 16, 0);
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

const auto kDevices = ::testing::Values("sim", "cuda");
const auto kNameOfDevice = [](const auto& device) { return device.param; };
INSTANTIATE_TEST_SUITE_P(On, Hardware, kDevices, kNameOfDevice);
INSTANTIATE_TEST_SUITE_P(On, ClusterHardware, kDevices, kNameOfDevice);
INSTANTIATE_TEST_SUITE_P(On, WarpgroupHardware, kDevices, kNameOfDevice);

}  // namespace
}  // namespace quark::test
