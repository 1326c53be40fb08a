// Kernels as someone outside quark writes them, with the public header alone.
#include "quark/ops/runtime.h"

#include <gtest/gtest.h>

#include "support/errors.h"
#include "support/gpu.h"

namespace quark::test {
namespace {

using namespace lang;
using Floats = std::vector<float>;

template <int kFactor>
void scale(const Arguments& arguments) {
  const Argument x = arguments["x"];
  for_each_item(x.extent(0), [&](I32 i) {
    store_int(arguments["out"].output() + i,
              load_int(x.input().advanced(i, x.stride(0))) * kFactor);
  });
}

void speak(const Arguments& /*arguments*/) {
  const I32 lane = lane_index();
  if_then(lane < 2, [&] {
    print("{}% of {} is {}, {}", lane - 1, convert<F32>(lane) / 8, U32(4000000000U), lane == 1);
  });
  if_then(lane == 5, [] { print("done"); });
}

struct OwnKernel : testing::TestWithParam<std::string> {
  void SetUp() override { SKIP_WITHOUT(GetParam()); }
};

TEST_P(OwnKernel, IsBuiltForEachFunctionAndLayout) {
  Runtime runtime(GetParam());
  const Tensor x = runtime.upload({4}, std::vector<int32_t>{1, 2, 3, 4});
  const auto result = [&](Runtime::Kernel kernel, const Tensor& input) {
    const Tensor out = runtime.empty(DType::kI32, input.shape());
    runtime.launch("scale", kernel, {{"x", input}, {"out", out}});
    return runtime.download(out);
  };
  EXPECT_EQ(result(scale<2>, x), (Floats{2, 4, 6, 8}));
  EXPECT_EQ(result(scale<-3>, x), (Floats{-3, -6, -9, -12}));
  EXPECT_EQ(result(scale<2>, x.slice(0, 1, 4, 2)), (Floats{4, 8}));
}

TEST_P(OwnKernel, Prints) {
  Runtime runtime(GetParam());
  testing::internal::CaptureStdout();
  runtime.launch("speak", speak, {});
  runtime.synchronize();
  EXPECT_EQ(testing::internal::GetCapturedStdout(),
            "-1% of 0 is 4000000000, 0\n0% of 0.125 is 4000000000, 1\ndone\n");
}

INSTANTIATE_TEST_SUITE_P(On, OwnKernel, testing::Values("sim", "cuda"),
                         [](const auto& test) { return test.param; });

TEST(Runtime, NamesWhatIsWrong) {
  Runtime runtime("sim");
  const Tensor x = runtime.upload({2}, std::vector<int32_t>{1, 2});
  const Tensor floats = runtime.empty(DType::kF32, {2});
  const auto faults = [&](Runtime::Kernel kernel, NamedTensors tensors, std::string_view part) {
    return throws<KernelError>([&] { runtime.launch("probe", kernel, tensors); }, part);
  };
  EXPECT_TRUE(faults(scale<2>, {{"x", x}}, "no tensor named 'out'"));
  EXPECT_TRUE(faults(scale<2>, {{"x", x}, {"out", floats}}, "needs a pointer to i32, got f32"));
  EXPECT_TRUE(faults(scale<2>, {{"x", x}, {"out", x.slice(0, 0, 1)}}, "runtime_test.cpp"));
  EXPECT_TRUE(faults([](const Arguments&) { print("{} {}", I32(1)); }, {}, "got 1 for 2"));
  EXPECT_TRUE(faults([](const Arguments&) { sum_over_lanes(1, 3); }, {}, "over 3 lanes"));
  EXPECT_TRUE(faults([](const Arguments&) { set_grid({1, 1, 1}, 33); }, {}, "33"));
  EXPECT_REFUSED(runtime.launch("a b", speak, {}), "'a b' cannot name a kernel");
  EXPECT_REFUSED(Runtime("sim").launch("speak", speak, {{"x", x}}), "another runtime");
  EXPECT_REFUSED(x.strided({3}, {1}), "cannot view i32 [2]");
}

}  // namespace
}  // namespace quark::test
