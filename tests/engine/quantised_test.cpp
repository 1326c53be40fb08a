// The quantised modes on what a golden case does not have: zeros, extremes and batches.
#include <array>
#include <cmath>

#include "diagnostics/golden_case.h"
#include "engine/fixtures.h"
#include "engine/stepper.h"
#include "runtime/transfer.h"

namespace quark::engine {
namespace {

using test::Place;

class Quantised : public ::testing::TestWithParam<Place> {
 protected:
  void SetUp() override {
    if (GetParam().device == "cuda") {
      SKIP_WITHOUT_GPU();
      const ir::Target target = open_device("cuda")->info().target.value();
      if (!target.has(ir::Capability::kFp8) && GetParam().quant == "fp8")
        GTEST_SKIP() << "the card has no fp8";
    }
  }

  static ModelPointer load(const Place& place, const std::vector<Rescale>& rules) {
    return load_synthetic_model(io::read_config(test::golden_case("tiny") / "config.yaml"), 1,
                                place.options(), test::kNarrowAutoencoder, rules);
  }

  /// Of a frame generated after one whose latent is `size` times the usual.
  static double error_with(const std::vector<Rescale>& rules, float size) {
    const auto play = [&](const Place& place) {
      const ModelPointer model = load(place, rules);
      Latent first = test::some_latent(model->info, "first");
      for (float& value : first.values) value *= size;
      Stepper stepper(model, 1);
      WorldState world;
      stepper.reset(world);
      stepper.set_latent(first);
      stepper.run(kAppendLatent, world);
      stepper.run(kGenerateLatent, world, {.buttons = {'W'}});
      return stepper.latent(0).values;
    };
    return diagnostics::relative_error(play(GetParam()), play({"cpu"}));
  }

  /// With an MLP as wide as the published one's. The scratch memory ends with layer 1's input.
  static std::unique_ptr<Stepper> commit_in_two_layers(const Place& place,
                                                       const std::vector<Rescale>& rules) {
    io::Config config = io::read_config(test::golden_case("tiny") / "config.yaml");
    config.n_layers = 2;
    config.mlp_width = 8192;
    const ModelPointer model =
        load_synthetic_model(config, 1, place.options(), test::kNarrowAutoencoder, rules);
    auto stepper = std::make_unique<Stepper>(model, 1);
    WorldState world;
    stepper->reset(world);
    stepper->set_latent(test::some_latent(model->info, "first"));
    stepper->run(kAppendLatent, world);
    stepper->commit_pending(std::array{&world});
    return stepper;
  }

  static double tolerance() {
    return GetParam().quant == "fp8" ? 5e-2 : GetParam().quant == "int8" ? 2e-2 : 1e-2;
  }
};

/// Its scales come from bounds, and not from the data.
class Bounded : public Quantised {};

INSTANTIATE_TEST_SUITE_P(, Quantised,
                         ::testing::Values(Place{"sim", "sm_90a", "fp8"},
                                           Place{"sim", "sm_86", "int8"},
                                           Place{"sim", "sm_86", "accumulate=f16"},
                                           Place{"cuda", "", "fp8"}, Place{"cuda", "", "int8"}),
                         [](const auto& test) { return test.param.name(); });
INSTANTIATE_TEST_SUITE_P(, Bounded,
                         ::testing::Values(Place{"sim", "sm_90a", "fp8"},
                                           Place{"sim", "sm_89", "fp8"},
                                           Place{"sim", "sm_86", "accumulate=f16"},
                                           Place{"cuda", "", "fp8"}),
                         [](const auto& test) { return test.param.name(); });

TEST_P(Quantised, TakesRowsOfZeros) {
  // With no shift either, the first frame's rows stay zero through all the layers.
  EXPECT_LE(error_with({{"cond_proj.1.weight", 0, 1, 0},
                        {"fc1_c.weight", 0, 1, 0},
                        {"dit_mlp.fc1.weight", 0, 3, 0},
                        {"v_proj.weight", 0, 5, 0},
                        {"dit_mlp.fc2.weight", 0, 7, 0}},
                       0),
            tolerance());
}

TEST_P(Bounded, ScalesFollowAStreamThatJumpsInSize) {
  const std::unique_ptr<Stepper> stepper =
      commit_in_two_layers(GetParam(), {{"blocks.0.dit_mlp.fc2.weight", 0, 1, 2000}});
  const Tensor scaled = stepper->workspace().for_frames(1).scaled;
  for (int64_t row = 0; row < scaled.extent(0); ++row) {
    float peak = 0;
    for (const float value : download_floats(stepper->stream(), scaled.select(0, row)))
      peak = std::max(peak, std::abs(value));
    EXPECT_LT(peak, 448) << "row " << row << " is saturated";
    EXPECT_GT(peak, 1) << "row " << row << " is close to underflow";
  }
}

// The latent would hide it: the outlier drowns the other channels in every later norm.
TEST_P(Bounded, KeepsTheOtherChannelsBesideAnOutlierInTheStream) {
  // Channel 0 grows to hundreds of times the rest, and 1 + s to 10 in channel 129. Keys ignore
  // both.
  const std::vector<Rescale> rules = {{"blocks.0.dit_mlp.fc2.weight", 0, 4096, 10000},
                                      {"blocks.1.attn_cond_head.cond_proj.0.weight", 0, 129, 20},
                                      {"blocks.1.attn.k_proj.weight", 1, 129, 0},
                                      {"cond_proj.1.weight", 0, 1, 0}};
  const auto last_keys = [&](const Place& place) {
    const std::unique_ptr<Stepper> stepper = commit_in_two_layers(place, rules);
    return download_floats(stepper->stream(), stepper->workspace().cache[1].keys.select(0, 0));
  };
  // Rounding a product's operands, and then the keys themselves, gives 5e-2.
  EXPECT_LE(diagnostics::relative_error(last_keys(GetParam()), last_keys({"cpu"})), 7e-2);
}

TEST_P(Quantised, WorldsInABatchMatchSoloRuns) {
  // With attention amplified, a world that read the wrong cache would be far off.
  const ModelPointer model = load(GetParam(), {{"attn.out_proj.weight", 0, 1, 16}});
  const std::array<Control, 2> controls = {{{.mouse_dx = 0.5F}, {.buttons = {'A'}}}};
  const auto play = [&](const std::vector<int>& seeds) {
    Stepper stepper(model, static_cast<int>(seeds.size()));
    std::vector<WorldState> states(seeds.size());
    std::vector<WorldState*> worlds;
    for (const int seed : seeds) {
      WorldState& world = states[worlds.size()];
      world = {.slot = static_cast<int32_t>(worlds.size()), .seed = static_cast<uint64_t>(seed)};
      stepper.reset(world);
      if (seed == 1) stepper.run(kGenerateLatent, world);
      worlds.push_back(&world);
    }
    stepper.run(kGenerateLatent, worlds, std::span(controls).subspan(seeds.front()));
    std::vector<Latent> latents;
    for (int row = 0; row < std::ssize(seeds); ++row) latents.push_back(stepper.latent(row));
    return latents;
  };
  const std::vector<Latent> together = play({0, 1});
  for (const int seed : {0, 1}) {
    EXPECT_LE(diagnostics::relative_error(together[seed].values, play({seed})[0].values),
              tolerance() / 2)
        << seed;
  }
}

class BrokenWorldInBatch : public Quantised {};

INSTANTIATE_TEST_SUITE_P(, BrokenWorldInBatch,
                         ::testing::Values(Place{"sim", "sm_90a", "fp8"},
                                           Place{"sim", "sm_86", "int8"}, Place{"cuda", "", "bf16"},
                                           Place{"cuda", "", "fp8"}, Place{"cuda", "sm_89", "fp8"},
                                           Place{"cuda", "", "kv_cache=fp8"},
                                           Place{"cuda", "", "attn_compute=fp8"},
                                           Place{"cuda", "", "int8"},
                                           Place{"cuda", "", "int8,accumulate=f16"},
                                           Place{"cuda", "", "accumulate=f16"}),
                         [](const auto& test) { return test.param.name(); });

TEST_P(BrokenWorldInBatch, LeavesTheOtherAsItWas) {
  for (const char* name : {"tiny", "tiny-moe"}) {
    io::Config config = io::read_config(test::golden_case(name) / "config.yaml");
    config.n_layers = 2;
    Stepper stepper(load_synthetic_model(config, 1, GetParam().options(), test::kNarrowAutoencoder),
                    2);
    const auto second_world_beside = [&](float size) {
      WorldState first;
      WorldState second{.slot = 1, .seed = 1};
      stepper.reset(first);
      stepper.reset(second);
      Latent latent = test::some_latent(stepper.model().info, "first");
      for (float& value : latent.values) value *= size;
      stepper.set_latent(latent);
      stepper.run(kAppendLatent, first);
      stepper.run(kGenerateLatent, std::array{&first, &second}, std::array<Control, 2>());
      EXPECT_EQ(std::isfinite(stepper.latent(0).values[0]), std::isfinite(size)) << name;
      return stepper.latent(1).values;
    };
    EXPECT_EQ(second_world_beside(INFINITY), second_world_beside(1)) << name;
  }
}

}  // namespace
}  // namespace quark::engine
