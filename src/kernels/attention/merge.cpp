#include "kernels/attention/attention.h"
#include "kernels/rows/elements.h"

namespace quark::kernels {

F32 log_sum_of(F32 largest, F32 denominator, F32 log2_scale) {
  const F32 octaves = select(largest == kLowest, -kInfinity, largest * log2_scale);
  return (octaves + log2(denominator)) * std::numbers::ln2;
}

// Unrolled over the parts, so that their loads travel together.
void merge_parts(const AttentionOperands& operands, int most_parts) {
  const Argument& parts = operands.parts;
  const Argument& out = operands.out;
  const int run = most_parts > 16 ? 1 : 4;
  const int runs = parts.extent(2) / run;
  for_each_item(parts.size(1) * runs, [&](I32 item) {
    const I32 row = item / runs;
    const auto exists = [&](int part) { return I32(part) < parts.size(0); };
    const Pointer statistics = operands.statistics.input().advanced(row * parts.size(0), 2);
    Elements peaks;
    Elements totals;
    F32 largest = kLowest;
    for (int part = 0; part < most_parts; ++part) {
      const std::vector<F32> both = load_floats(statistics + 2 * part, 2, exists(part));
      peaks.push_back(select(exists(part), both[0], kLowest));
      totals.push_back(both[1]);
      largest = max(largest, peaks.back());
    }
    const Elements shares =
        map((peaks - largest) * operands.log2_scale, [](F32 x) { return exp2(x); }) * totals;

    Elements sum(run, F32(0));
    for (int part = 0; part < most_parts; ++part) {
      const Pointer from = parts.input().advanced(item, run).advanced(part, parts.step(0));
      sum = sum + Elements(load_floats(from, run, exists(part))) * shares[part];
    }
    const I32 token = row / out.extent(2);
    const Pointer head = out.output()
                             .advanced(token / out.size(1), out.step(0))
                             .advanced(token % out.size(1), out.step(1))
                             .advanced(row % out.extent(2), out.step(2));
    store_floats(head + item % runs * run, sum * reciprocal(sum_of(shares)));
    if (operands.log_sums)
      store_floats(operands.log_sums.output() + row,
                   {log_sum_of(largest, sum_of(shares), operands.log2_scale)}, item % runs == 0);
  });
}

}  // namespace quark::kernels
