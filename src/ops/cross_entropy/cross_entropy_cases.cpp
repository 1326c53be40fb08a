#include <cmath>
#include <vector>

#include "ops/cases/shapes.h"
#include "quark/ops/softmax.h"

namespace quark::ops {
namespace {

constexpr int kIgnored = 3;

/// Every third is ignored, and the first and last columns are among the others.
Tensor targets_for(const Rows& rows, Operands& make) {
  std::vector<int32_t> targets(rows.m);
  for (int64_t row = 0; row < rows.m; ++row) {
    targets[row] =
        row % 3 == 2 ? kIgnored : static_cast<int32_t>((rows.n - 1) * row * row % rows.n);
  }
  return make.integers({rows.m}, targets);
}

struct LossSpec {
  static constexpr std::string_view kOp = "cross_entropy";

  Rows rows;

  Work work() const { return rows.work(size_of(rows.dtype)); }
  CrossEntropy build(Operands& make) const {
    return {rows.input(make, bell(5, 3)), targets_for(rows, make), kIgnored,
            make.output("losses", kF32, {rows.m}), make.output("log_sums", kF32, {rows.m})};
  }
};

struct LossGradientSpec {
  static constexpr std::string_view kOp = "cross_entropy_gradient";

  Rows rows;

  Work work() const { return rows.work(2 * size_of(rows.dtype)); }
  CrossEntropyGradient build(Operands& make) const {
    return {rows.input(make),
            targets_for(rows, make),
            kIgnored,
            make.random(kF32, {rows.m}, bell(std::log(rows.n) + 0.5, 0.1)),
            make.random(kF32, {rows.m}),
            rows.output(make, "logits_gradient", rows.dtype),
            rows.gap > 0 ? make.random(kF32, {rows.m}) : Tensor()};
  }
};

}  // namespace

void add_cross_entropy_cases(CaseList& list) {
  for (const auto& [size, name, rows] : vocabularies()) {
    list.add(size, name, LossSpec{rows});
    list.add(size, name, LossGradientSpec{rows});
  }
}

}  // namespace quark::ops
