#include "ops/cases/shapes.h"
#include "quark/ops/layout.h"

namespace quark::ops {

void add_layout_cases(CaseList& list) {
  const auto add = [&](CaseSize size, const std::string& name, int64_t b, int64_t c, int64_t t,
                       int64_t side) {
    const Shape video = {b, c, t, side, side};
    const Work work{.bytes = static_cast<double>(4 * element_count(video))};
    const auto out = [](Operands& make, const Shape& shape) {
      return make.output("out", kBf16, shape);
    };
    list.add(size, "video_to_tokens/" + name, work, kElementwiseError, [=](Operands& make) {
      return VideoToTokens{make.random(kBf16, video), out(make, {b, t * side * side, c})};
    });
    list.add(size, "add_channel_bias/" + name, work, kElementwiseError, [=](Operands& make) {
      return AddChannelBias{make.random(kBf16, video), make.random(kBf16, {c}), out(make, video)};
    });
    list.add(size, "temporal_unshuffle/" + name, work, kElementwiseError, [=](Operands& make) {
      return TemporalUnshuffle{make.random(kBf16, video), out(make, {b, c / 2, 2 * t, side, side})};
    });
    list.add(size, "keep_last_frames/" + name, work, kElementwiseError, [=](Operands& make) {
      const Tensor kept = make.updated("out", kBf16, {b, c, 2, side, side});
      return KeepLastFrames{make.random(kBf16, video), kept, kept};
    });

    const Shape image = {b, c, 2 * side, 2 * side};
    const Shape tokens = {b * side * side, 8 * c * t};
    list.add(size, "patchify/" + name, work, kGemmError, [=](Operands& make) {
      return Patchify{make.random(kBf16, image), make.weight(kBf16, {tokens[1], c, 2, 2}),
                      out(make, tokens)};
    });
    list.add(size, "unpatchify/" + name, work, kGemmError, [=](Operands& make) {
      return Unpatchify{make.random(kBf16, tokens), make.weight(kBf16, {c, 2, 2, tokens[1]}),
                        make.random(kBf16, {c}), out(make, image)};
    });
  };
  add(kProduction, "latent", 1, 64, 4, 32);
  add(kSmall, "ragged", 2, 6, 1, 3);
  add(kSmall, "empty", 0, 2, 3, 2);
}

}  // namespace quark::ops
