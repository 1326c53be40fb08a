#include "quark/ops/frames.h"

#include <gtest/gtest.h>

#include <cmath>

#include "quark/ops/runtime.h"

namespace quark::test {
namespace {

TEST(FrameAttention, GivesNanForAPageThatTheCacheLacks) {
  constexpr int64_t kTokens = 16;
  constexpr int64_t kSize = 32;
  constexpr int64_t kPage = kTokens * kSize;
  for (const char* target : {"sm_80", "metal"}) {
    Runtime runtime("sim", target);
    const Tensor ones =
        runtime.upload(DType::kBf16, {3, 1, kTokens, kSize}, std::vector<float>(3 * kPage, 1));
    const Tensor out = runtime.empty(DType::kBf16, {3 * kTokens, kSize});
    runtime.run(ops::FrameAttention{
        .queries = ones.reshape(out.shape()),
        .keys = ones,
        .values = ones,
        .segments = runtime.upload({3, 3}, std::vector<int32_t>{1, 2, 3, 2, 0, 3, 2, -1, 0}),
        .out = out});
    const std::vector<float> found = runtime.download(out);
    for (int64_t i = 0; i < 3 * kPage; ++i)
      ASSERT_TRUE(i < kPage ? found[i] == 1 : std::isnan(found[i])) << target << " at " << i;
  }
}

}  // namespace
}  // namespace quark::test
