#include <gtest/gtest.h>

#include <map>

#include "models/waypoint/embeddings.h"
#include "models/waypoint/layout.h"
#include "models/waypoint/ring.h"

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

TEST(Ring, NoVisibleFrameIsEverOverwritten) {
  for (const Ring ring : {Ring{1, 1}, Ring{3, 1}, Ring{1, 4}, Ring{3, 2}, Ring{16, 8}}) {
    std::vector<int64_t> pages(ring.pages(), -1);
    for (int64_t frame = 0; frame < 300; ++frame) {
      pages.at(ring.page_of(frame)) = frame;
      for (const int64_t seen : ring.visible_frames(frame)) {
        ASSERT_EQ(pages.at(ring.page_of(seen)), seen) << "at frame " << frame;
      }
    }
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
