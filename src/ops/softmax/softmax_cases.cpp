#include <cmath>

#include "ops/cases/shapes.h"
#include "quark/ops/softmax.h"

namespace quark::ops {
namespace {

struct SoftmaxSpec {
  static constexpr std::string_view kOp = "softmax";

  Rows rows;
  Distribution logits = bell(0, 2);

  Work work() const { return rows.work(2 * size_of(rows.dtype)); }
  Softmax build(Operands& make) const {
    return {rows.input(make, logits), rows.output(make, "out", rows.dtype)};
  }
};

struct SoftmaxGradientSpec {
  static constexpr std::string_view kOp = "softmax_gradient";

  Rows rows;

  Work work() const { return rows.work(3 * size_of(rows.dtype)); }
  SoftmaxGradient build(Operands& make) const {
    const double mean = 1 / static_cast<double>(rows.n);
    return {rows.input(make, bell(mean, mean / 4)), rows.input(make, bell(1, 1)),
            rows.output(make, "x_gradient", rows.dtype)};
  }
};

}  // namespace

void add_softmax_cases(CaseList& list) {
  for (const auto& [size, name, rows] : vocabularies()) {
    list.add(size, name, SoftmaxSpec{rows});
    list.add(size, name, SoftmaxGradientSpec{rows});
  }
  const auto mostly = [](float mask) { return [=](float x) { return x < 1 ? mask : 1000 + x; }; };
  list.add(kSmall, "masked", SoftmaxSpec{{3, 520, kF32}, mostly(-INFINITY)});
  list.add(kSmall, "all_lowest", SoftmaxSpec{{2, 40}, bell(-3e38, 0)});
}

}  // namespace quark::ops
