#include <gtest/gtest.h>

#include <map>
#include <random>
#include <set>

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

TEST(Ring, MatchesTheVisibilityRule) {
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    const auto pick = [&](int64_t most) { return static_cast<int64_t>(random() % most); };
    const Ring ring = {1 + pick(20), 1 + pick(10)};
    const int64_t frame = pick(round % 2 == 0 ? 100 : 2'000'000);
    // Itself, and the earlier ones among the latest multiples of the spacing, up to itself.
    std::set<int64_t> seen = {frame};
    for (int64_t past = frame, multiples = 0; past >= 0 && multiples < ring.kept; --past) {
      if (past % ring.spacing != 0) continue;
      seen.insert(past);
      ++multiples;
    }
    ASSERT_EQ(ring.visible_frames(frame), std::vector(seen.begin(), seen.end()));
    std::set<int64_t> pages;
    for (const int64_t each : seen) pages.insert(ring.page_of(each));
    pages.insert(ring.page_of(frame + 1));
    ASSERT_EQ(pages.size(), seen.size() + 1);
    ASSERT_LT(*pages.rbegin(), ring.pages());
  }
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

std::string chosen(std::string_view quant, const char* target,
                   const Config& config = published_config()) {
  return Precision::choose(quant, *open_offline_device(ir::Target::parse(target)), config)
      .to_string();
}

TEST(Precision, TakesModesAndListsOfParts) {
  EXPECT_EQ(chosen("bf16", "sm_89"), "bf16");
  EXPECT_EQ(chosen("intw8a8", "sm_80"), "int8");
  EXPECT_EQ(chosen("attn_compute=fp8,linear=fp8,kv_cache=fp8", "sm_89"), "fp8");
  EXPECT_EQ(chosen("linear=fp8", "sm_89"), "linear=fp8,kv_cache=bf16,attn_compute=bf16");
  EXPECT_EQ(chosen("int8,accumulate=f16,linear=bf16", "sm_86"),
            "linear=bf16,kv_cache=int8,attn_compute=int8,accumulate=f16");
  EXPECT_EQ(chosen("int8,attn_compute=bf16", "sm_86"), chosen("linear=int8", "sm_86"));
  EXPECT_EQ(chosen("int8,bf16_layers=23+0+7", "sm_86"), "int8,bf16_layers=0+7+23");
  EXPECT_EQ(chosen("auto,kv_cache=fp8", "sm_89"), "fp8");
  EXPECT_REFUSED(chosen("int8,bf16_layers=24", "sm_86"), "this model's are 0 to 23");
  for (const std::string text :
       {"", "FP8", "linear", "linear=", "linear=fp8,", "mlp=fp8", "fp8,int8", "linear=fp8,int8",
        "linear=fp8,linear=bf16", "accumulate=bf16", "bf16_layers=", "bf16_layers=1+",
        "bf16_layers=-1", "bf16_layers=1 2"}) {
    EXPECT_REFUSED(chosen(text, "sm_89"), "unknown quant '" + text + "'");
  }
}

TEST(Precision, KeepsInt8sValuesInWhatTheCardMultipliesFastest) {
  using enum DType;
  for (const auto& [target, values] : {std::pair{"sm_80", kBf16},
                                       {"sm_86", kF16},
                                       {"sm_89", kF16},
                                       {"sm_90a", kE4m3},
                                       {"sm_120", kF16},
                                       {"sm_120a", kE4m3}}) {
    const Config config = published_config();
    const Precision precision =
        Precision::choose("int8", *open_offline_device(ir::Target::parse(target)), config);
    EXPECT_EQ(OperandTypes(precision, config).cached_values, values) << target;
  }
}

TEST(Precision, AutoIsInt8WhereNothingIsMeasured) {
  for (const char* target : {"sm_80", "sm_89", "sm_90a"}) EXPECT_EQ(chosen("auto", target), "int8");
  EXPECT_EQ(chosen("auto,accumulate=f16", "sm_86"), "int8,accumulate=f16");
  EXPECT_EQ(Precision::choose("auto", *open_device("cpu"), published_config()), Precision());
}

TEST(Precision, DoesWithoutFp8UnderAnOldDriver) {
  ir::Target target = ir::Target::parse("sm_89");
  target.driver_has_fp8_mma = false;
  const std::shared_ptr<Device> device = open_offline_device(target);
  EXPECT_EQ(Precision::choose("auto", *device, published_config()).to_string(), "int8");
  EXPECT_REFUSED(Precision::choose("fp8", *device, published_config()), "CUDA 12.4");
}

TEST(Precision, SaysWhyADeviceCannotRunIt) {
  Config config = published_config();
  for (const char* quant : {"fp8", "int8", "accumulate=f16"})
    EXPECT_REFUSED(Precision::choose(quant, *open_device("cpu"), config), "the CPU");
  EXPECT_REFUSED(chosen("kv_cache=fp8", "sm_86"), "sm_86 has no fp8: use quant int8");
  EXPECT_REFUSED(chosen("int8,kv_cache=fp8", "sm_89"), "needs kv_cache=int8 or bf16");
  EXPECT_REFUSED(chosen("kv_cache=int8", "sm_89"), "needs attn_compute=int8");
  config.n_heads /= 2;
  EXPECT_REFUSED(chosen("attn_compute=fp8", "sm_90a", config), "needs heads of 64");
  EXPECT_EQ(chosen("fp8", "sm_90a", config), chosen("linear=fp8", "sm_90a", config));
}

TEST(Quantize, GivesEachRowItsOwnScaleAndKeepsZeros) {
  const std::vector<float> values = {0, 0, 0, 0, 1e-8F, -2e-8F, 0, 4e-8F, 300, -7, 1, 5000};
  const std::vector<float> factors = {1, 1, 1, 0.5F};
  const QuantizedRows rows = quantize_rows(host_tensor({3, 4}, values), factors, DType::kE4m3);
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
