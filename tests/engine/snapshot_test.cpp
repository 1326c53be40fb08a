// Saving, loading and forking worlds.
#include <array>
#include <cmath>
#include <cstring>
#include <future>

#include "engine/fixtures.h"
#include "io/digest.h"
#include "io/safetensors.h"
#include "platform/files.h"

namespace quark::engine {
namespace {

using test::Place;
using Bytes = std::vector<std::byte>;

const Control kWalk = {.buttons = {'W', 16}, .mouse_dx = 0.3F, .scroll_wheel = -1};

/// Its layers have rings of both kinds.
Model small_model(ModelOptions options = {.device = "cpu"}) {
  options.config_overrides = "{local_window: 2, global_window: 8, global_pinned_dilation: 4}";
  return Model(test::ModelFolder("odd-narrow").path(), options);
}

Control control_at(int64_t frame) { return frame % 2 == 0 ? kWalk : Control{.mouse_dy = -0.5F}; }

/// Quicker than steps, where only the cache matters.
void fill(Engine& engine, int frames) {
  for (int i = 0; i < frames; ++i) {
    engine.append_latent(test::some_latent(engine.model().info(), std::to_string(i)),
                         control_at(i));
  }
}

/// Uses the cache, the noise and both halves of the autoencoder.
std::vector<Frames> play(Engine& engine, int steps) {
  std::vector<Frames> video;
  for (int i = 0; i < steps; ++i)
    video.push_back(engine.gen_frame(control_at(engine.world().frame())));
  video.push_back(engine.append_frame(test::some_frames(1, 48, 80), kWalk));
  return video;
}

double relative_error(const Latent& got, const Latent& wanted) {
  double error = 0;
  double norm = 0;
  for (size_t i = 0; i < wanted.values.size(); ++i) {
    error += std::pow(got.values.at(i) - wanted.values[i], 2);
    norm += std::pow(wanted.values[i], 2);
  }
  return std::sqrt(error / norm);
}

/// As someone who knows the format could.
Bytes resealed(Bytes file) {
  const auto body = std::span(file).first(file.size() - sizeof(io::Digest));
  std::ranges::copy(io::digest_of(body), body.end());
  return file;
}

Bytes with_text_replaced(Bytes file, std::string_view old, std::string_view text) {
  const size_t at = std::string_view(reinterpret_cast<char*>(file.data()), file.size()).find(old);
  std::memcpy(&file.at(at), text.data(), text.size());
  return file;
}

template <class T>
Bytes with_first_value(Bytes file, const std::string& tensor, T value) {
  const std::byte* start = io::SafetensorsFile(file, "", "").read(tensor).get();
  std::memcpy(&file.at(start - file.data()), &value, sizeof value);
  return resealed(file);
}

class Snapshots : public ::testing::TestWithParam<Place> {
 protected:
  void SetUp() override { SKIP_WITHOUT(GetParam().device); }
};
using SnapshotsInKernels = Snapshots;

const auto kPlaceName = [](const auto& test) { return test.param.name(); };
INSTANTIATE_TEST_SUITE_P(, Snapshots,
                         ::testing::Values(Place{"cpu"}, Place{"cuda"},
                                           Place{"cuda", "sm_89", "fp8"},
                                           Place{"cuda", "sm_86", "int8,accumulate=f16"}),
                         kPlaceName);
INSTANTIATE_TEST_SUITE_P(DISABLED_Metal, Snapshots, ::testing::Values(Place{"metal"}), kPlaceName);
INSTANTIATE_TEST_SUITE_P(, SnapshotsInKernels,
                         ::testing::Values(Place{"sim", "sm_89", "fp8"},
                                           Place{"sim", "sm_86", "int8"}, Place{"cuda"},
                                           Place{"cuda", "sm_89", "fp8"},
                                           Place{"cuda", "sm_86", "int8,accumulate=f16"}),
                         kPlaceName);

TEST_P(Snapshots, GoOnBitForBitAtEveryAgeUnderBothSchedules) {
  const Model model = small_model(GetParam().options());
  for (const Schedule schedule : {Schedule::kThroughput, Schedule::kLatency}) {
    Engine original(model, 5, schedule);
    Engine restored(model, 99, schedule);
    // Until the rings have wrapped, at each place in them.
    while (original.world().frame() < 24) {
      play(restored, 1);
      const Bytes state = original.world().get_state();
      EXPECT_LE(state.size(), Executor(model).most_state_bytes());
      restored.world().load_state(state);
      EXPECT_TRUE(restored.world().get_state() == state) << "it keeps nothing of the world before";
      EXPECT_TRUE(play(restored, 2) == play(original, 2)) << original.world().frame();
    }
  }
}

TEST_P(Snapshots, SavingChangesNothing) {
  const Model model = small_model(GetParam().options());
  Engine saved(model);
  Engine unsaved(model);
  for (int step = 0; step < 3; ++step) {
    saved.world().get_state();
    EXPECT_TRUE(saved.gen_frame(kWalk) == unsaved.gen_frame(kWalk));
  }
}

TEST_P(Snapshots, AForkGoesOnAsItsOriginalUntilItIsReseeded) {
  Executor executor(small_model(GetParam().options()), 2);
  const auto step = [&](World& world) {
    return executor.step(std::array{&world}, std::array{kWalk});
  };
  World original = executor.create_world(3);
  executor.append_frame(original, test::some_frames(1, 48, 80));
  for (int i = 0; i < 12; ++i) step(original);

  World fork = original.fork();
  EXPECT_REFUSED(original.fork(), "the executor is full");
  EXPECT_TRUE(fork.get_state() == original.get_state());
  for (int i = 0; i < 3; ++i) EXPECT_TRUE(step(fork) == step(original));
  EXPECT_EQ(fork.latent(), original.latent());
  fork.reseed(4);
  EXPECT_FALSE(step(fork) == step(original));
  EXPECT_EQ(fork.frame(), original.frame());
}

TEST_P(Snapshots, AreWholeWhileAnotherThreadSteps) {
  const Model model = small_model(GetParam().options());
  Engine reference(model);
  std::vector<Bytes> by_frame;
  for (int i = 0; i <= 20; ++i, reference.gen_frame())
    by_frame.push_back(reference.world().get_state());

  Engine engine(model);
  const std::future<void> stepping = std::async(std::launch::async, [&] {
    for (int i = 0; i < 20; ++i) engine.submit_frame();
  });
  for (int i = 0; i < 20; ++i)
    EXPECT_EQ(std::ranges::count(by_frame, engine.world().get_state()), 1);
}

TEST_P(SnapshotsInKernels, OpenInAnotherPrecision) {
  const test::ModelFolder folder("tiny-sharp");
  Engine host(folder.path(), {.device = "cpu"});
  Engine kernels(folder.path(), GetParam().options());
  fill(host, 3);
  const Bytes from_host = host.world().get_state();
  const Latent wanted = host.gen_latent();

  kernels.world().load_state(from_host);
  const Bytes from_kernels = kernels.world().get_state();
  EXPECT_LT(relative_error(kernels.gen_latent(), wanted), 0.05);
  kernels.world().load_state(from_kernels);
  EXPECT_TRUE(kernels.world().get_state() == from_kernels);
  host.world().load_state(from_kernels);
  EXPECT_LT(relative_error(host.gen_latent(), wanted), 0.02);

  // The bounds above mean something only if the cache matters.
  host.world().load_state(with_first_value(from_host, "layers.0.values.scales", 0.01F));
  EXPECT_GT(relative_error(host.gen_latent(), wanted), 0.05);
}

TEST(Snapshot, OfVersion1StillOpens) {
  const Model model = small_model();
  Engine live(model, 7);
  play(live, 11);
  Engine restored(model);
  restored.world().load(QUARK_SOURCE_DIR "/tests/engine/world_v1.safetensors");
  EXPECT_EQ(restored.world().seed(), 7);
  EXPECT_EQ(restored.world().frame(), 12);
  // Another processor rounds differently.
  const std::vector<Frames> wanted = play(live, 2);
  const std::vector<Frames> got = play(restored, 2);
  for (size_t i = 0; i < wanted.size(); ++i) EXPECT_LE(test::worst_pixel(got[i], wanted[i]), 1);
  EXPECT_LT(relative_error(restored.gen_latent(), live.gen_latent()), 1e-3);
}

TEST(Snapshot, OfVersion1StillOpensInEachPrecision) {
  const test::ModelFolder folder("tiny-sharp");
  const auto next_latent = [](Engine& engine, const std::string& saved_in) {
    engine.world().load(QUARK_SOURCE_DIR "/tests/engine/world_v1_" + saved_in + ".safetensors");
    EXPECT_EQ(engine.world().frame(), 2);
    return engine.gen_latent();
  };
  Engine host(folder.path(), {.device = "cpu"}, 7);
  for (int step = 0; step < 2; ++step) host.gen_frame();
  const Latent live = host.gen_latent();
  for (const auto& [saved_in, place] : {std::pair{"int8", Place{"sim", "sm_90a", "int8"}},
                                        {"int8", {"sim", "sm_86", "int8"}},
                                        {"fp8", {"sim", "sm_89", "fp8"}},
                                        {"f16", {"sim", "sm_86", "accumulate=f16"}}}) {
    const Latent wanted = next_latent(host, saved_in);
    EXPECT_LT(relative_error(wanted, live), 0.01) << saved_in;
    Engine kernels(folder.path(), place.options());
    EXPECT_LT(relative_error(next_latent(kernels, saved_in), wanted),
              place.quant == "fp8" ? 0.05 : 0.02)
        << place.name();
  }
}

TEST(Snapshot, ThatIsDamagedIsRefusedAndChangesNothing) {
  Engine engine(small_model());
  fill(engine, 3);
  const Bytes good = engine.world().get_state();
  play(engine, 1);
  World& world = engine.world();
  const Bytes before = world.get_state();

  for (size_t at = 0; at < good.size(); at += at < 4096 ? 7 : 1009) {
    Bytes flipped = good;
    flipped[at] ^= std::byte{1};
    EXPECT_REFUSED(world.load_state(flipped), "the data") << at;
    EXPECT_REFUSED(world.load_state(std::span(good).first(at)), "truncated") << at;
  }
  const auto edited = [&](std::string_view old, std::string_view text) {
    return resealed(with_text_replaced(good, old, text));
  };
  EXPECT_REFUSED(world.load_state(with_text_replaced(good, R"("seed":"0")", R"("seed":"1")")),
                 "checksum");
  EXPECT_REFUSED(world.load_state(edited(R"("version":"1")", R"("version":"2")")), "update quark");
  EXPECT_REFUSED(world.load_state(edited(R"("frame":"3")", R"("frame":"1")")),
                 "lacks 'layers.0.keys'");
  EXPECT_REFUSED(world.load_state(edited(R"("frame":"3")", R"("frame":"0")")), "impossible");
  EXPECT_REFUSED(world.load_state(edited(R"("frame":"3")", R"("frame":"-")")), "not a number");
  EXPECT_REFUSED(world.load_state(with_first_value(good, "pending.buttons", 999)), "no button 999");
  EXPECT_REFUSED(world.load_state(with_first_value(good, "pending.axes", NAN)), "mouse");
  EXPECT_REFUSED(world.load_state(with_first_value(good, "layers.1.keys", NAN)), "not finite");
  EXPECT_REFUSED(world.load_state(with_first_value(good, "layers.0.keys.scales", 0.0F)),
                 "not finite");
  EXPECT_REFUSED(world.load(demo_model_folder() / "model.safetensors"), "not a saved world");
  EXPECT_REFUSED(world.load(demo_model_folder() / "seed.png"), "not a saved world");
  EXPECT_REFUSED(world.load("no-such-file"), "cannot read no-such-file");
  EXPECT_TRUE(world.get_state() == before);
}

TEST(Snapshot, BelongsToItsWeightsAndCacheSettings) {
  const test::ModelFolder folder("odd-narrow");
  const auto open = [&](const std::string& overrides = {}) {
    return Engine(folder.path(), {.device = "cpu", .config_overrides = overrides});
  };
  Engine original = open();
  fill(original, 2);
  original.world().save(folder / "world");

  Engine faster = open("scheduler_sigmas: [1.0, 0.5, 0.0]");
  faster.world().load(folder / "world");
  EXPECT_EQ(faster.world().frame(), 2);
  EXPECT_REFUSED(open("rope_theta: 777").world().load(folder / "world"), "its rope_theta is");
  EXPECT_REFUSED(original.world().save(folder / "no" / "world"), "cannot write");

  for (const char* name : {"model.safetensors", "vae/diffusion_pytorch_model.safetensors"}) {
    const std::string weights = platform::read_file(folder / name, 1 << 30);
    std::string changed = weights;
    changed[changed.size() - 2] ^= 1;
    platform::write_file(folder / name, changed);
    EXPECT_REFUSED(open().world().load(folder / "world"), "saved with another model");
    platform::write_file(folder / name, weights);
  }
}

}  // namespace
}  // namespace quark::engine
