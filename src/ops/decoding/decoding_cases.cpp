#include <cmath>

#include "ops/cases/shapes.h"
#include "quark/ops/decoding.h"

namespace quark::ops {
namespace {

Tensor scattered(Operands& make, int64_t count, int64_t limit) {
  std::vector<int32_t> values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = static_cast<int32_t>((i + 1) * 7919 % limit);
  return make.integers({count}, values);
}

/// Indices must match exactly.
void add_choices(CaseList& list, CaseSize size, const std::string& name, const Rows& rows) {
  const Work work = rows.work(size_of(rows.dtype));
  list.add(size, "argmax/" + name, work, 0, [=](Operands& make) {
    return Argmax{rows.input(make), make.output("out", kI32, {rows.m})};
  });
  list.add(size, "top_k/" + name, work, 0, [=](Operands& make) {
    return TopK{rows.input(make), make.output("values", rows.dtype, {rows.m, 5}),
                make.output("indices", kI32, {rows.m, 5})};
  });
}

/// Among many rows, some draw would be close enough for rounding to decide it.
void add_sample(CaseList& list, CaseSize size, const std::string& name, const Rows& rows,
                float temperature, int top_k, float top_p) {
  list.add(size, "sample/" + name, rows.work(size_of(rows.dtype)), 0, [=](Operands& make) {
    return Sample{.logits = rows.input(make, bell(-3, 2)),
                  .seeds = scattered(make, rows.m, 1 << 30),
                  .positions = scattered(make, rows.m, 100),
                  .temperature = temperature,
                  .top_k = top_k,
                  .top_p = top_p,
                  .out = make.output("out", kI32, {rows.m})};
  });
}

}  // namespace

void add_decoding_cases(CaseList& list) {
  for (const auto& [size, name, rows] : vocabularies()) {
    add_choices(list, size, name, rows);
    list.add(size, "embedding/" + name, rows.work(2 * size_of(rows.dtype)), 0,
             [rows = rows](Operands& make) {
               return Embedding{Rows{37, rows.n, rows.dtype, rows.gap}.input(make),
                                scattered(make, rows.m, 37), rows.output(make, "out", rows.dtype)};
             });
  }
  add_sample(list, kProduction, "plain", {1, 128256}, 1, 0, 1);
  add_sample(list, kProduction, "nucleus", {8, 128256}, 0.7F, 50, 0.9F);
  add_sample(list, kProduction, "odd_vocabulary", {4, 50257, kF32}, 1, 0, 0.9F);
  add_sample(list, kSmall, "empty", {0, 8}, 1, 0, 1);
  add_sample(list, kSmall, "greedy", {5, 300}, 0, 0, 1);
  add_sample(list, kSmall, "ragged", {11, 200, kBf16, 8}, 2, 0, 1);
  add_sample(list, kSmall, "long", {2, 4200}, 3, 40, 0.5F);
  add_sample(list, kSmall, "odd", {9, 77, kF32, 2}, 5, 7, 1);
  add_sample(list, kSmall, "pairs", {9, 70, kF16}, 5, 0, 0.3F);
}

}  // namespace quark::ops
