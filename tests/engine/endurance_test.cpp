// Long runs, and worlds that break down.
#include <array>
#include <chrono>
#include <cmath>
#include <iostream>

#include "engine/fixtures.h"
#include "quark/io/picture.h"
#include "support/memory.h"

namespace quark {
namespace {

using test::Place;

class Breakdown : public ::testing::TestWithParam<Place> {
 protected:
  void SetUp() override { SKIP_WITHOUT(GetParam().device); }

  static Model load() {
    static const test::ModelFolder folder("odd-narrow");
    return Model(folder.path(), GetParam().options());
  }

  /// Finite, but its sums are not.
  static Latent enormous(const ModelInfo& info) {
    Latent latent = test::some_latent(info, "x");
    for (float& value : latent.values) value = std::copysign(3e38F, value);
    return latent;
  }
};
INSTANTIATE_TEST_SUITE_P(, Breakdown,
                         ::testing::Values(Place{"cpu"}, Place{"sim", "sm_90a"}, Place{"cuda"},
                                           Place{"cuda", "sm_80"}),
                         [](const auto& test) { return test.param.name(); });

TEST_P(Breakdown, IsToldSparesTheBatchAndEndsWithAReset) {
  Executor executor(load(), 2);
  World broken = executor.create_world(1);
  World sound = executor.create_world(2);
  const auto step = [&] {
    return executor.submit(std::array{&broken, &sound}, std::array<Control, 2>());
  };
  const std::vector<DeviceFrames> expected = step();

  broken.reset();
  sound.reset();
  executor.append_latent(broken, enormous(executor.model().info()));
  const std::vector<DeviceFrames> frames = step();
  EXPECT_TRUE(test::throws<NonFiniteError>([&] { frames[0].download(); }, "at step 2: reset"));
  EXPECT_TRUE(test::throws<NonFiniteError>([&] { frames[0].address(); }, "not finite"));
  EXPECT_TRUE(frames[1].download() == expected[1].download());

  broken.reset();
  sound.reset();
  EXPECT_TRUE(step()[0].download() == expected[0].download());
}

TEST(BrokenWorld, IsToldByEveryCallThatGenerates) {
  const test::ModelFolder folder("odd-narrow");
  Engine engine(folder.path(), {.device = "cpu"});
  const std::vector<std::byte> saved = engine.world().get_state();
  const Frames expected = engine.gen_frame();

  Latent latent = engine.world().latent();
  std::ranges::fill(latent.values, 3e38F);
  engine.append_latent(latent);
  EXPECT_TRUE(test::throws<NonFiniteError>([&] { engine.gen_frame(); }, "not finite"));
  EXPECT_TRUE(test::throws<NonFiniteError>([&] { engine.gen_latent(); }, "not finite"));
  // Its file could not be loaded, and might replace one that can.
  EXPECT_TRUE(test::throws<NonFiniteError>([&] { engine.world().get_state(); }, "not finite"));
  engine.world().load_state(saved);
  EXPECT_TRUE(engine.gen_frame() == expected);
}

TEST(Endurance, TenThousandStepsTakeNoMoreTimeOrMemory) {
  SKIP_WITHOUT_GPU();
  using Clock = std::chrono::steady_clock;
  Engine engine(demo_model_folder(), {.device = "cuda"});
  const ModelInfo& info = engine.model().info();
  engine.append_frame(
      read_picture(demo_model_folder() / "seed.png", info.frame_height, info.frame_width));

  struct Stretch {
    double median_ms;
    size_t device_bytes;
    int64_t host_bytes;
  };
  const auto thousand_steps = [&] {
    std::vector<double> times;
    for (int step = 0; step < 1000; ++step) {
      const Control control = {.buttons = {'W'}, .mouse_dx = 0.3F * std::sin(0.05F * step)};
      const Clock::time_point start = Clock::now();
      step % 2 == 0 ? engine.gen_frame(control) : engine.submit_frame(control).download();
      times.push_back(std::chrono::duration<double, std::milli>(Clock::now() - start).count());
    }
    std::ranges::sort(times);
    return Stretch{times[500], engine.model().allocated_bytes(), test::host_memory("VmRSS")};
  };
  const Stretch first = thousand_steps();
  Stretch last = first;
  for (int thousand = 1; thousand < 10; ++thousand) last = thousand_steps();

  std::cout << "A step took " << first.median_ms << " ms at first, and " << last.median_ms
            << " at last. The host's memory grew by " << last.host_bytes - first.host_bytes
            << " bytes.\n";
  EXPECT_LT(last.median_ms, 1.5 * first.median_ms);
  EXPECT_EQ(last.device_bytes, first.device_bytes);
  EXPECT_LT(last.host_bytes, first.host_bytes + (8 << 20));
}

}  // namespace
}  // namespace quark
