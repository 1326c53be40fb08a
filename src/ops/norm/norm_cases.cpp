#include "ops/cases/case.h"
#include "ops/cases/presets.h"
#include "ops/norm/norm.h"

namespace quark::ops {
namespace {

using enum Activation;
using enum CaseSize;
using enum DType;

struct NormSpec {
  static constexpr std::string_view kOp = "rms_norm";
  static double arithmetic_error() { return kElementwiseError; }

  int64_t m = 0;
  int64_t n = 0;
  DType in = kF32;
  DType out = kBf16;
  int64_t groups = 1;  // 0 leaves out the scale and the shift.
  int64_t gap = 0;     // Unused elements after each row.
  Activation activation = kSilu;
  double deviation = 3;

  Work work() const { return {.bytes = static_cast<double>(m * n * (size_of(in) + size_of(out)))}; }

  RmsNorm build(Operands& make) const {
    const auto by_group = [&](double mean) {
      return groups > 0 ? make.random(kF32, {groups, n + gap}, bell(mean, 0.5)).slice(1, 0, n)
                        : Tensor();
    };
    return {.x = make.random(in, {m, n + gap}, bell(0, deviation)).slice(1, 0, n),
            .scale = by_group(1),
            .shift = by_group(0),
            .activation = activation,
            .out = make.output("out", out, {m, n + gap}).slice(1, 0, n)};
  }
};

}  // namespace

void add_norm_cases(CaseList& list) {
  for (const waypoint::Preset& preset : waypoint::kPresets) {
    list.add(kProduction, preset.label("head"),
             NormSpec{.m = preset.tokens(), .n = waypoint::kWidth});
  }
  const auto add = [&](std::string_view name, const NormSpec& spec) {
    list.add(kSmall, name, spec);
  };
  add("head", {.m = 32, .n = 256});
  add("ragged", {.m = 21, .n = 328, .in = kBf16, .out = kF32, .groups = 3, .gap = 8});
  add("one_long_row",
      {.m = 1, .n = 4104, .in = kF16, .out = kF16, .groups = 0, .activation = kNone});
  add("narrow", {.m = 37, .n = 8, .activation = kRelu});
  add("below_epsilon", {.m = 4, .n = 64, .groups = 0, .activation = kNone, .deviation = 1e-4});
}

}  // namespace quark::ops
