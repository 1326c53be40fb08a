// The public skeletons and tiles, from C++. tests/python/lang tries them on more shapes.
#include <gmock/gmock.h>

#include <cmath>
#include <numbers>

#include "quark/ops/linear.h"
#include "quark/ops/runtime.h"
#include "quark/ops/sequence_attention.h"
#include "quark/ops/softmax.h"
#include "support/errors.h"

namespace quark::test {
namespace {

using namespace lang;

class UserKernels : public testing::TestWithParam<const char*> {
 protected:
  Tensor waves(const Shape& shape) {
    std::vector<float> values(element_count(shape));
    for (float& value : values) value = std::sin(phase_ += 1.7F);
    return runtime_.upload(DType::kBf16, shape, values);
  }

  Tensor result(const Shape& shape) { return runtime_.empty(DType::kF32, shape); }

  void expect_near(const Tensor& found, const Tensor& expected, float tolerance) {
    EXPECT_THAT(runtime_.download(found),
                testing::Pointwise(testing::FloatNear(tolerance), runtime_.download(expected)));
  }

  Runtime runtime_{"sim", GetParam()};
  float phase_ = 0;
};

void biased_product(const Arguments& given) {
  gemm(given["x"], given["weight"], [&](const GemmTile& tile) {
    tile.store(given["out"], tile.sums + tile.load(given["bias"]));
  });
}

void own_loop(const Arguments& given) {
  constexpr int kStages = 3;
  const Argument x = given["x"];
  set_grid({(x.extent(0) + 15) / 16, 1, 1}, 32);
  const SharedTile a = SharedTile::allocate(x.dtype, 16, 32, kStages);
  const SharedTile b = SharedTile::allocate(x.dtype, 48, 32, kStages);
  Tile sum = load(given["bias"], {block_index() * 16, 0, 16, 48});
  pipeline((x.extent(1) + 31) / 32, kStages, carry(sum),
           [&](I32 step, I32 stage) {
             start_copy(a.stage(stage), x, block_index() * 16, step * 32);
             start_copy(b.stage(stage), given["weight"], 0, step * 32);
           },
           [&](I32, I32 stage) {
             multiply_add(sum, a.stage(stage), b.stage(stage), Right::kTransposed);
           });
  store(given["out"], sum);
}

TEST_P(UserKernels, GemmsMatchLinear) {
  const ops::Linear op{.a = waves({35, 136}),
                       .weight = waves({40, 136}),
                       .bias = waves({1, 40}),
                       .out = result({35, 40})};
  runtime_.run(op);
  for (const Runtime::Kernel kernel : {biased_product, own_loop}) {
    const Tensor out = result({35, 40});
    runtime_.launch("product", kernel,
                    {{"x", op.a}, {"weight", op.weight}, {"bias", op.bias}, {"out", out}});
    expect_near(out, op.out, 1e-3);
  }
  EXPECT_REFUSED(
      runtime_.launch(
          "product", biased_product,
          {{"x", op.a}, {"weight", op.weight}, {"bias", op.bias}, {"out", result({35, 48})}}),
      "user_kernels_test.cpp");
}

TEST_P(UserKernels, AMaskMatchesCausalAttention) {
  const ops::SequenceAttention op{.queries = waves({1, 70, 2, 64}),
                                  .keys = waves({1, 80, 1, 64}),
                                  .values = waves({1, 80, 1, 64}),
                                  .causal = true,
                                  .scale = 0.25,
                                  .out = result({1, 70, 2, 64})};
  runtime_.run(op);
  const Tensor out = result(op.out.shape());
  const auto kernel = [](const Arguments& given) {
    attention(given["q"], given["k"], given["v"], given["out"],
              {.score = [](F32 score, const ScorePlace&) { return score * 2; },
               .mask = [](const ScorePlace& place) { return place.key <= place.position; }});
  };
  runtime_.launch("masked", kernel,
                  {{"q", op.queries}, {"k", op.keys}, {"v", op.values}, {"out", out}});
  expect_near(out, op.out, 5e-3);
}

TEST_P(UserKernels, RowsMatchSoftmax) {
  const ops::Softmax op{.x = waves({5, 1001}), .out = result({5, 1001})};
  runtime_.run(op);
  const Tensor out = result(op.out.shape());
  const auto kernel = [](const Arguments& given) {
    for_each_row({{given["x"]}, {given["out"]}}, [&](const Row& row) {
      const F32 peak = row.max([&](const RowPart& part) { return part.load(given["x"]); });
      const auto weights = [&](const RowPart& part) {
        return map(part.load(given["x"]) - peak,
                   [](F32 x) { return exp2(x * std::numbers::log2e); });
      };
      const F32 factor = reciprocal(row.sum(weights));
      row.finish([&](const RowPart& part) { part.store(given["out"], weights(part) * factor); });
    });
  };
  runtime_.launch("softmax", kernel, {{"x", op.x}, {"out", out}});
  expect_near(out, op.out, 1e-7);
}

INSTANTIATE_TEST_SUITE_P(, UserKernels, testing::Values("sm_90a", "sm_86", "sm_120a", "metal"),
                         [](const auto& tested) { return std::string(tested.param); });

}  // namespace
}  // namespace quark::test
