#include "kernels/rows/elements.h"
#include "lang/argument.h"
#include "ops/sequence_attention/softmax.h"
#include "quark/lang/threads.h"

namespace quark::ops::sequence {

using namespace kernels;
using namespace lang;

namespace {

/// Unrolled over the splits, so that their loads travel together.
void merge_kernel(const Arguments& arguments, const float& late_scale) {
  const Argument parts = arguments["parts"];
  const Argument out = arguments["out"];
  const int splits = parts.extent(0);
  const int run = splits > 16 ? 1 : 4;
  const int runs = parts.extent(2) / run;
  for_each_item(int64_t{parts.extent(1)} * runs, [&](I32 item) {
    const I32 row = item / runs;
    const I32 column = item % runs * run;
    Elements peaks;
    Elements totals;
    for (int split = 0; split < splits; ++split) {
      const std::vector<F32> both =
          load_floats(arguments["statistics"].input().advanced(row, 2 * splits) + 2 * split, 2);
      peaks.push_back(both[0]);
      totals.push_back(both[1]);
    }
    F32 largest = peaks[0];
    for (const F32 peak : peaks) largest = max(largest, peak);
    const Elements weights =
        map((peaks - largest) * late_scale, [](F32 x) { return exp2(x); }) * totals;

    Elements sum(run, F32(0));
    for (int split = 0; split < splits; ++split) {
      const Pointer part = parts.input().advanced(split, parts.stride(0)).advanced(item, run);
      sum = sum + Elements(load_floats(part, run)) * weights[split];
    }
    const I32 token = row / out.extent(2);
    const Pointer head = out.output()
                             .advanced(token / out.extent(1), out.stride(0))
                             .advanced(token % out.extent(1), out.stride(1))
                             .advanced(row % out.extent(2), out.stride(2));
    store_floats(head + column, sum * reciprocal(sum_of(weights)));
  });
}

}  // namespace

void launch_merge(Queue& queue, const Problem& problem, const Tensor& parts,
                  const Tensor& statistics, const Tensor& out) {
  launch(queue, "merge_attention", merge_kernel, RunningSoftmax::late_scale(problem.log2_scale),
         {{"parts", parts}, {"statistics", statistics}, {"out", out}});
}

}  // namespace quark::ops::sequence
