#include <cmath>
#include <vector>

#include "ops/rows/cases.h"
#include "ops/softmax/softmax.h"

namespace quark::ops {
namespace {

using enum CaseSize;
using enum DType;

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

struct SoftmaxSpec {
  static constexpr std::string_view kOp = "softmax";
  static double arithmetic_error() { return kElementwiseError; }

  Rows rows;
  Distribution logits = bell(0, 2);

  Work work() const { return rows.work(2 * size_of(rows.dtype)); }
  Softmax build(Operands& make) const {
    return {rows.input(make, logits), rows.output(make, "out", rows.dtype)};
  }
};

struct SoftmaxGradientSpec {
  static constexpr std::string_view kOp = "softmax_gradient";
  static double arithmetic_error() { return kElementwiseError; }

  Rows rows;

  Work work() const { return rows.work(3 * size_of(rows.dtype)); }
  SoftmaxGradient build(Operands& make) const {
    const double mean = 1 / static_cast<double>(rows.n);
    return {rows.input(make, bell(mean, mean / 4)), rows.input(make, bell(1, 1)),
            rows.output(make, "x_gradient", rows.dtype)};
  }
};

struct LossSpec {
  static constexpr std::string_view kOp = "cross_entropy";
  static double arithmetic_error() { return kElementwiseError; }

  Rows rows;

  Work work() const { return rows.work(size_of(rows.dtype)); }
  CrossEntropy build(Operands& make) const {
    return {rows.input(make, bell(5, 3)), targets_for(rows, make), kIgnored,
            make.output("losses", kF32, {rows.m}), make.output("log_sums", kF32, {rows.m})};
  }
};

struct LossGradientSpec {
  static constexpr std::string_view kOp = "cross_entropy_gradient";
  static double arithmetic_error() { return kElementwiseError; }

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

void add_softmax_cases(CaseList& list) {
  const auto add = [&](CaseSize size, std::string_view name, const Rows& rows) {
    list.add(size, name, SoftmaxSpec{rows});
    list.add(size, name, SoftmaxGradientSpec{rows});
    list.add(size, name, LossSpec{rows});
    list.add(size, name, LossGradientSpec{rows});
  };
  for (const Rows& rows : kReductionShapes) add(kProduction, rows.label("rows"), rows);
  add(kProduction, "odd_vocabulary", {256, 50257});
  add(kSmall, "ragged", {11, 200, kBf16, 8});
  add(kSmall, "long", {3, 4200});
  add(kSmall, "empty", {0, 8});
  add(kSmall, "odd", {4, 77, kF32, 2});

  const auto mostly = [](float mask) { return [=](float x) { return x < 1 ? mask : 1000 + x; }; };
  list.add(kSmall, "masked", SoftmaxSpec{{3, 520, kF32}, mostly(-INFINITY)});
  list.add(kSmall, "all_lowest", SoftmaxSpec{{2, 40}, bell(-3e38, 0)});
}

}  // namespace quark::ops
