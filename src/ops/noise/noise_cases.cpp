#include "ops/cases/presets.h"
#include "ops/cases/shapes.h"
#include "quark/ops/noise.h"

namespace quark::ops {
namespace {

struct NoiseSpec {
  static constexpr std::string_view kOp = "noise";
  /// The hardware's logarithm is off by up to 2^-22, which a radius close to 0 magnifies.
  static double arithmetic_error() { return 1e-5; }

  int64_t worlds = 1;
  int64_t n = 0;

  Work work() const { return {.bytes = static_cast<double>(4 * worlds * n)}; }

  Noise build(Operands& make) const {
    constexpr int64_t kColumns = 5;  // One is unused.
    std::vector<int32_t> table(worlds * kColumns);
    for (uint32_t i = 0; i < table.size(); ++i)
      table[i] = static_cast<int32_t>((i + 1) * 0x9E3779B9);
    return {.streams = make.integers({worlds, kColumns}, table).slice(1, 1, kColumns),
            .out = make.output("out", kF32, {worlds, n})};
  }
};

}  // namespace

void add_noise_cases(CaseList& list) {
  for (const waypoint::Preset& preset : waypoint::kPresets) {
    list.add(
        kProduction, preset.label("latent"),
        NoiseSpec{.n = waypoint::kLatentChannels * preset.latent_height * preset.latent_width});
  }
  list.add(kSmall, "worlds", NoiseSpec{.worlds = 3, .n = 4096});
  list.add(kSmall, "ragged", NoiseSpec{.worlds = 2, .n = 4099});
  list.add(kSmall, "one_element", NoiseSpec{.n = 1});
}

}  // namespace quark::ops
