#include <vector>

#include "ops/cases/shapes.h"
#include "quark/ops/frames.h"

namespace quark::ops {

void add_frames_cases(CaseList& list) {
  for (const int64_t worlds : {2, 0}) {
    const std::string name = worlds > 0 ? "ragged" : "empty";
    const Shape rows = {worlds * 5, 64};
    const Shape cache = {3, 2, 5, 32};
    const auto table = [](Operands& make, const Shape& shape, std::vector<int32_t> values) {
      values.resize(element_count(shape));
      return make.integers(shape, values);
    };
    list.add(kSmall, "frame_attention/" + name, {}, 2e-3, [=](Operands& make) {
      return FrameAttention{make.random(kBf16, rows),
                            make.random(kBf16, cache),
                            make.random(kBf16, cache),
                            table(make, {worlds, 3}, {2, 2, 0, 1, 1, 0}),
                            8.0F,  // Scores then pass what an exponential can hold.
                            make.output("out", kBf16, rows)};
    });
    list.add(kSmall, "kv_cache_update/" + name, {}, kElementwiseError, [=](Operands& make) {
      return KvCacheUpdate{make.random(kBf16, rows), make.random(kF32, rows),
                           table(make, {worlds}, {2, 0}), make.updated("keys", kBf16, cache),
                           make.updated("values", kBf16, cache)};
    });
    list.add(kSmall, "value_residual/" + name, {}, kElementwiseError, [=](Operands& make) {
      return ValueResidual{make.random(kBf16, rows), make.random(kBf16, rows),
                           make.random(kF32, {1}), make.output("out", kBf16, rows)};
    });
    list.add(kSmall, "euler_step/" + name, {}, kElementwiseError, [=](Operands& make) {
      const Tensor x = make.updated("x", kF32, rows);
      return EulerStep{x, make.random(kBf16, rows), make.random(kF32, {2}), x};
    });
  }
}

}  // namespace quark::ops
