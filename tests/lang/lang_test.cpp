// The kernel language, judged by what its kernels compute in the simulator.
#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "core/half.h"
#include "ir/kernels.h"
#include "lang/latency.h"
#include "lang/matrix.h"
#include "quark/lang/math.h"

namespace quark::test {
namespace {

/// The lane's number, which the passes cannot know.
I32 lane() { return load_int(in() + thread_index()); }

template <class Function>
Ints for_each_lane(const Function& function) {
  Ints values(ir::kWarpSize);
  for (int i = 0; i < ir::kWarpSize; ++i) values[i] = function(i);
  return values;
}

/// Runs the same expression in a kernel and on the host.
template <class Expression>
void expect_as_on_host(const Expression& expression) {
  EXPECT_EQ(simulate({}, [&] { keep(expression(lane())); }), for_each_lane(expression));
}

int select(bool condition, int if_true, int if_false) { return condition ? if_true : if_false; }

TEST(Operators, MeanWhatTheyDoOnTheHost) {
  using std::max;
  using std::min;
  expect_as_on_host([](auto x) { return (100 - x * 7) * (x + 3); });
  expect_as_on_host([](auto x) { return 1000 / (x + 1) * 100 + x % 7; });
  expect_as_on_host([](auto x) { return ((x & 12) | 65) ^ (x << 3); });
  expect_as_on_host([](auto x) { return (x - 16) >> 2; });
  expect_as_on_host([](auto x) { return min(x - 9, 4) * max(x - 20, -3); });
  expect_as_on_host([](auto x) {
    const auto bit = [&](auto holds, int value) { return select(holds, x - x + value, 0); };
    return bit(x < 9, 1) + bit(x <= 9, 2) + bit(x > 9, 4) + bit(x >= 9, 8) + bit(x == 9, 16) +
           bit(x != 9, 32);
  });
}

TEST(Operators, UnsignedNumbersHaveNoSign) {
  const auto body = [] {
    const U32 x = bitcast<U32>(lane() - 16);
    keep(bitcast<I32>(select(x < 8, mul_high(x, 0xC0000000U), x >> 28)));
  };
  EXPECT_EQ(simulate({}, body),
            for_each_lane([](int i) { return i < 16 ? 15 : (i < 24 ? (i - 16) * 3 / 4 : 0); }));
}

TEST(Operators, ConversionRoundsTiesToEven) {
  EXPECT_EQ(simulate(
                {}, [] { keep(convert<I32>(convert<F32>(lane()) / 2 - 1)); }, 8),
            (Ints{-1, 0, 0, 0, 1, 2, 2, 2}));
}

TEST(Operators, RefuseALiteralThatDoesNotFitAndUseOutsideAKernel) {
  EXPECT_TRUE(faults({}, [] { keep(lane() + (int64_t{1} << 31)); }, "does not fit in i32"));
  EXPECT_TRUE(throws<KernelError>([] { thread_index(); }, "ran outside build_kernel"));
}

TEST(Control, BranchesCarryOnlyForTheLanesThatTakeThem) {
  const auto body = [] {
    I32 x = 1;
    I32 y = 2;
    if_then(lane() % 2 == 0, carry(x, y), [&] {
      x = 10;
      if_then(lane() % 4 == 0, carry(y), [&] { y = x * 10; });
    });
    if_else(lane() < 4, [&] { keep(x + y); }, [&] { keep(x - y); });
  };
  EXPECT_EQ(simulate({}, body, 8), (Ints{110, 3, 12, 3, -90, -1, 8, -1}));
}

TEST(Control, LanesLeaveALoopAtTheirOwnTimes) {
  const auto fibonacci = [] {
    I32 a = 0;
    I32 b = 1;
    for_range(2, lane(), carry(a, b), [&](I32) { a = std::exchange(b, a + b); });
    keep(a);
  };
  EXPECT_EQ(simulate({}, fibonacci, 10), (Ints{0, 0, 0, 1, 1, 2, 3, 5, 8, 13}));

  const auto collatz = [] {
    I32 x = lane() + 1;
    I32 steps = 0;
    while_loop([&] { return x != 1; }, carry(x, steps),
               [&] {
                 x = select(x % 2 == 0, x / 2, 3 * x + 1);
                 steps = steps + 1;
               });
    keep(steps);
  };
  EXPECT_EQ(simulate({}, collatz, 9), (Ints{0, 1, 7, 2, 5, 8, 16, 3, 19}));
}

TEST(Control, EachItemRunsOnce) {
  Ints expected(400);
  std::iota(expected.begin(), expected.begin() + 300, 1);
  const auto add = [](I32 item) { store_int(out() + item, load_int(out() + item) + item + 1); };
  EXPECT_EQ(simulate({}, [&] { for_each_item(300, add); }, 400), expected);
}

constexpr int kStride = 64;
constexpr ir::Geometry kFourWarps = {.blocks = {2, 1, 1}, .threads = 64};

/// Four warps' windows cover 32 x 80.
TileCoord own_coord() { return {warp_index() * 16, block_index() * 40, 16, 40}; }

/// Element (r, c) is 64 r + c.
Matrix counting(int rows, int columns) {
  return input_matrix({"in", DType::kI32, {rows, columns}, {kStride, 1}});
}

Matrix result(DType dtype, int rows, int columns, int stride) {
  return output_matrix({"out", dtype, {rows, columns}, {stride, 1}});
}

/// The first 40 rows of `out()`, 96 elements apart.
std::vector<float> simulate_matrix(DType dtype, const std::function<void()>& body) {
  const Ints words = simulate(kFourWarps, body, kElements);
  std::vector<float> values(40 * 96);
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = dtype == DType::kF32
                    ? std::bit_cast<float>(words[i])
                    : from_f16(static_cast<uint16_t>(words[i / 2] >> (i % 2 * 16)));
  }
  return values;
}

void expect_matrix(const std::vector<float>& actual, int rows, int columns,
                   const std::function<int(int row, int column)>& element) {
  for (int i = 0; i < std::ssize(actual); ++i) {
    const int row = i / 96;
    const int column = i % 96;
    ASSERT_EQ(actual[i], row < rows && column < columns ? element(row, column) : 0)
        << "row " << row << ", column " << column;
  }
}

TEST(Tiles, AStoreStaysInsideARaggedMatrix) {
  for (const DType dtype : {DType::kF32, DType::kF16}) {
    const auto body = [&] {
      store(result(dtype, 21, 56, 96), load(counting(32, 64), own_coord()) + 1);
    };
    expect_matrix(simulate_matrix(dtype, body), 21, 56,
                  [](int row, int column) { return row * kStride + column + 1; });
  }
}

TEST(Tiles, ALoadRepeatsTheLastRowAndPadsWithZeros) {
  const auto body = [] {
    store(result(DType::kF32, 32, 80, 96), load(counting(21, 56), own_coord()) + 1);
  };
  expect_matrix(simulate_matrix(DType::kF32, body), 32, 80, [](int row, int column) {
    return column < 56 ? std::min(row, 20) * kStride + column + 1 : 1;
  });
}

TEST(Tiles, OneRowServesEachGroup) {
  const auto body = [] {
    const Matrix groups = grouped_matrix({"in", DType::kI32, {3, 64}, {kStride, 1}}, 30);
    store(result(DType::kF32, 30, 64, 96), load(groups, own_coord()));
  };
  expect_matrix(simulate_matrix(DType::kF32, body), 30, 64,
                [](int row, int column) { return row / 10 * kStride + column; });
}

TEST(Tiles, RowSumsReachEveryElementOfTheRow) {
  const auto body = [] {
    const TileCoord coord = own_coord();
    const Tile x = load(counting(32, 64), coord.at_column(0));
    const Tile first = Tile::zeros(coord.column_range(0, 8)) + row_sum(x).column_range(0, 8);
    store(result(DType::kF32, 32, 80, 96), join_columns(first, row_sum(x).column_range(8, 32)));
  };
  expect_matrix(simulate_matrix(DType::kF32, body), 32, 80,
                [](int row, int) { return 40 * row * kStride + 39 * 40 / 2; });
}

TEST(Tiles, RefuseShapesThatDoNotFit) {
  EXPECT_TRUE(faults({}, [] { Tile::zeros({0, 0, 16, 12}); }, "multiples of 8, got 16 x 12"));
  EXPECT_TRUE(faults(
      {}, [] { Tile::zeros({0, 0, 16, 8}) + Tile::zeros({0, 0, 8, 16}); },
      "cannot combine a 16 x 8 tile with a 8 x 16 one"));
}

TEST(Tiles, GuardsVanishWhereShapesDivideEvenly) {
  const auto checks = [](int rows, int columns) {
    const ir::Kernel kernel = build_kernel("probe", ir::Target::parse("sm_80"), [&] {
      set_geometry(kFourWarps);
      store(result(DType::kBf16, rows, columns, 96), load(counting(rows, columns), own_coord()));
    });
    return count_of(kernel, OpCode::kLess) + count_of(kernel, OpCode::kMin);
  };
  EXPECT_EQ(checks(32, 80), 0U);
  EXPECT_GT(checks(31, 80), 0U);
  EXPECT_GT(checks(32, 72), 0U);
}

TEST(HideLatency, MovesOnlyWhatNeedsALoad) {
  const auto body = [] {
    I32 value;
    hide_latency([&] { value = load_int(in() + (31 - lane())) * 3; }, [] { sync_block(); });
    keep(value);
  };
  std::vector<OpCode> order;
  for (const ir::Op& op : as_written(body).body.ops) {
    if (op.code == OpCode::kLoadInvariant || op.code == OpCode::kBarrier) order.push_back(op.code);
  }
  EXPECT_EQ(order, (std::vector{OpCode::kLoadInvariant, OpCode::kBarrier, OpCode::kLoadInvariant}));
  EXPECT_EQ(simulate({}, body), for_each_lane([](int i) { return (31 - i) * 3; }));
}

TEST(HideLatency, RefusesToMoveAStore) {
  EXPECT_TRUE(faults({}, [] { hide_latency([] { keep(lane()); }, [] {}); }, "cannot move it"));
}

}  // namespace
}  // namespace quark::test
