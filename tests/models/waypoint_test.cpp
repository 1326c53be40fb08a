#include <gtest/gtest.h>

#include <map>

#include "models/host_math.h"
#include "models/quantize.h"
#include "models/waypoint/embeddings.h"
#include "models/waypoint/layout.h"
#include "models/waypoint/precision.h"
#include "models/waypoint/ring.h"
#include "support/errors.h"

namespace quark::waypoint {
namespace {

Config published_config() {
  return io::read_config(QUARK_SOURCE_DIR "/tests/golden/full-720p/config.yaml");
}

TEST(Layout, MatchesThePublishedInventory) {
  const std::map<std::string, Shape> shapes = published_shapes(published_config());
  int64_t elements = 0;
  for (const auto& [name, shape] : shapes) elements += element_count(shape);
  EXPECT_EQ(shapes.size(), 393U);
  EXPECT_EQ(elements, 1'860'823'096);
}

TEST(Ring, AFullCacheShowsSixteenOrSeventeenFrames) {
  const Config config = published_config();
  EXPECT_EQ(Ring::of_layer(config, 0).visible_frames(135).size(), 16U);
  EXPECT_EQ(Ring::of_layer(config, 3).visible_frames(135).size(), 17U);
  EXPECT_EQ(Ring::of_layer(config, 3).visible_frames(136).size(), 16U);
  EXPECT_EQ(Ring::of_layer(config, 3).visible_frames(9), (std::vector<int64_t>{0, 8, 9}));
}

TEST(Ring, NoVisibleFrameIsOverwrittenEvenByTheNext) {
  for (const Ring ring : {Ring{1, 1}, Ring{3, 1}, Ring{1, 4}, Ring{3, 2}, Ring{16, 8}}) {
    std::vector<int64_t> pages(ring.pages(), -1);
    for (int64_t frame = 0; frame < 300; ++frame) {
      pages.at(ring.page_of(frame)) = frame;
      pages.at(ring.page_of(frame + 1)) = frame + 1;
      for (const int64_t seen : ring.visible_frames(frame)) {
        ASSERT_EQ(pages.at(ring.page_of(seen)), seen) << "at frame " << frame;
      }
    }
  }
}

TEST(Precision, TakesModesAndListsOfParts) {
  EXPECT_EQ(Precision::parse("bf16"), Precision());
  EXPECT_EQ(Precision::parse("fp8"), Precision::parse("attn_compute=fp8,linear=fp8,kv_cache=fp8"));
  EXPECT_EQ(Precision::parse("linear=fp8,kv_cache=bf16"), Precision{.linear = true});
  for (const std::string text : {"", "FP8", "linear", "linear=", "linear=fp8,", "mlp=fp8",
                                 "linear=int8", "linear=fp8,linear=bf16"}) {
    EXPECT_REFUSED(Precision::parse(text), "unknown quant '" + text + "'");
  }
}

TEST(Precision, SaysWhyADeviceCannotRunIt) {
  const auto check = [](const char* quant, const char* target, const Config& config) {
    Precision::parse(quant).require_support(*open_offline_device(ir::Target::parse(target)),
                                            config);
  };
  Config config = published_config();
  EXPECT_REFUSED(Precision::parse("fp8").require_support(*open_device("cpu"), config), "the CPU");
  EXPECT_REFUSED(check("kv_cache=fp8", "sm_86", config), "sm_86 has no fp8");
  EXPECT_REFUSED(check("linear=fp8", "sm_89", config), "needs Hopper");
  EXPECT_NO_THROW(check("kv_cache=fp8", "sm_89", config));
  config.n_heads /= 2;
  EXPECT_REFUSED(check("fp8", "sm_90a", config), "needs heads of 64");
}

TEST(Quantize, GivesEachRowItsOwnScaleAndKeepsZeros) {
  const std::vector<float> values = {0, 0, 0, 0, 1e-8F, -2e-8F, 0, 4e-8F, 300, -7, 1, 5000};
  const std::vector<float> factors = {1, 1, 1, 0.5F};
  const QuantizedRows rows = quantize_rows(host_tensor({3, 4}, values), factors);
  const Tensor rounded = to_f32(rows.matrix);
  for (size_t i = 0; i < values.size(); ++i) {
    const float wanted = values[i] * factors[i % 4];
    EXPECT_NEAR(values_of(rounded)[i] * rows.scales[i / 4], wanted, std::abs(wanted) / 16) << i;
  }
}

TEST(Rope, TheAngleBetweenFramesStaysExactInALongRun) {
  const Config config = published_config();
  const std::vector<float> step = time_rotations(config, 1);
  const std::vector<float> a = time_rotations(config, 1'000'000'000);
  const std::vector<float> b = time_rotations(config, 1'000'000'001);
  for (size_t i = 0; i < step.size(); i += 2) {
    EXPECT_NEAR(b[i] * a[i] + b[i + 1] * a[i + 1], step[i], 1e-6);
    EXPECT_NEAR(b[i + 1] * a[i] - b[i] * a[i + 1], step[i + 1], 1e-6);
  }
}

}  // namespace
}  // namespace quark::waypoint
