// How `auto` measures precisions, and chooses among them.
#include "engine/auto_quant.h"

#include <cmath>
#include <numeric>

#include "engine/fixtures.h"

namespace quark::engine {
namespace {

/// A card and a model of ten layers, whose squared errors in int8 add up. fp8's are nine times
/// those.
struct Imagined {
  std::vector<double> errors = std::vector(10, kErrorLimit / 8);
  double int8_ms = 11;
  double fp8_ms = 10;
  double bf16_ms = 20;
  int loads = 0;

  Measurement measure(const std::string& quant) {
    if (quant == "bf16")
      return {.quant = quant, .step_ms = bf16_ms, .layer_losses = std::vector(10, 0.0)};
    const bool is_fp8 = quant.starts_with("fp8");
    const size_t list = quant.find('=');
    Measurement result{.quant = quant, .step_ms = is_fp8 ? fp8_ms : int8_ms};
    const double raising_ms = (bf16_ms - result.step_ms) / 10;
    for (size_t layer = 0; layer < errors.size(); ++layer) {
      const bool is_raised =
          list != std::string::npos && quant.find(std::to_string(layer), list) != std::string::npos;
      result.layer_losses.push_back(is_raised ? 0 : std::pow(errors[layer] * (is_fp8 ? 3 : 1), 2));
      result.step_ms += is_raised ? raising_ms : 0;
    }
    const double total = std::reduce(result.layer_losses.begin(), result.layer_losses.end());
    for (double& loss : result.layer_losses) loss = std::isinf(loss) ? 1 : loss / total;
    result.error = std::isinf(total) ? NAN : std::sqrt(total);
    loads += list != std::string::npos ? 1 : 0;
    return result;
  }

  std::string choice() {
    return choose_quant({"bf16", "int8", "fp8"}, std::bind_front(&Imagined::measure, this)).quant;
  }
};

TEST(AutoQuant, TakesTheFastestWithinTheLimit) {
  Imagined usual;
  EXPECT_EQ(usual.choice(), "int8");
  EXPECT_EQ(usual.loads, 0) << "no raised mode could have been faster";
  EXPECT_EQ(Imagined{.errors = std::vector(10, kErrorLimit / 20)}.choice(), "fp8");
  EXPECT_EQ((Imagined{.errors = std::vector(10, kErrorLimit / 20), .int8_ms = 10.1}.choice()),
            "int8");
  EXPECT_EQ(Imagined{.bf16_ms = 10}.choice(), "bf16");
  EXPECT_EQ(Imagined{.errors = std::vector(10, 2 * kErrorLimit)}.choice(), "bf16");
}

TEST(AutoQuant, RaisesOnlyTheLayersThatItMust) {
  for (const double error : {3 * kErrorLimit, double{INFINITY}}) {
    Imagined model;
    model.errors[7] = error;
    model.errors[2] = 2 * kErrorLimit;
    EXPECT_EQ(model.choice(), "int8,bf16_layers=2+7") << error;
  }
}

TEST(PrecisionTrial, FindsTheLayerThatLosesAndRaisingItHelps) {
  io::Config config = io::read_config(test::golden_case("tiny") / "config.yaml");
  config.n_layers = 3;
  config.width = 4;
  config.scheduler_sigmas = {1, 0};
  const ModelLoader load = [&](const std::string& quant) {
    return load_synthetic_model(config, 1, {.device = "sim", .target = "sm_89", .quant = quant},
                                test::kNarrowAutoencoder,
                                {{"blocks.1.dit_mlp.fc2.weight", 0, 1, 8}});
  };
  PrecisionTrial trial(load, {}, /*steps=*/2);
  EXPECT_EQ(trial.measure("bf16").error, 0);
  for (const std::string mode : {"int8", "fp8"}) {
    const Measurement plain = trial.measure(mode);
    EXPECT_GT(plain.layer_losses.at(1), 0.5) << mode;
    const Measurement raised = trial.measure(mode + ",bf16_layers=1");
    EXPECT_GT(raised.error, 0) << mode;
    EXPECT_LT(raised.error, 0.7 * plain.error) << mode;
    EXPECT_GT(raised.psnr, plain.psnr) << mode;
  }
  EXPECT_LT(trial.measure("int8").error, 0.5 * trial.measure("fp8").error);
}

}  // namespace
}  // namespace quark::engine
