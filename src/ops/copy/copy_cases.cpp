#include "ops/cases/presets.h"
#include "ops/cases/shapes.h"
#include "quark/ops/copy.h"

namespace quark::ops {
namespace {

struct CopySpec {
  static constexpr std::string_view kOp = "copy";

  Shape shape;             // Of the permuted side, as it lies in memory.
  std::vector<int> order;  // Its axes, as the other side has them.
  bool scatter = false;    // Whether the permuted side is the one written.
  DType from = kF32;
  DType to = kF32;
  Activation activation = kNone;
  int64_t step = 1;  // Along the other side's last axis.

  Work work() const {
    return {.bytes = static_cast<double>(element_count(shape) * (size_of(from) + size_of(to)))};
  }

  Copy build(Operands& make) const {
    Shape other;
    for (const int axis : order) other.push_back(shape[axis]);
    other.back() *= step;
    const auto view = [&](const Tensor& tensor, bool permuted) {
      return permuted ? tensor.permute(order) : tensor.slice(-1, 0, other.back(), step);
    };
    return {.from = view(make.random(from, scatter ? other : shape, bell(0, 3)), !scatter),
            .activation = activation,
            .to = view(make.output("to", to, scatter ? shape : other), scatter)};
  }
};

CopySpec patches(int64_t worlds, int64_t height, int64_t width, bool scatter) {
  return {.shape = {worlds, waypoint::kLatentChannels, height / 2, 2, width / 2, 2},
          .order = {0, 2, 4, 1, 3, 5},
          .scatter = scatter};
}

CopySpec channels_last(int64_t height, int64_t width) {
  return {.shape = {1, waypoint::kLatentChannels, height, width},
          .order = {0, 2, 3, 1},
          .to = kF16,
          .activation = kSoftClamp};
}

struct CombineSpec {
  static constexpr std::string_view kOp = "combine";

  Operator op = Operator::kAdd;
  DType type = kBf16;
  int64_t rows = 37;
  int64_t columns = 53;

  Work work() const { return {.bytes = static_cast<double>(2 * rows * columns * size_of(type))}; }

  /// A transposed matrix, and a row that is repeated.
  Combine build(Operands& make) const {
    return {.a = make.random(type, {columns, rows}).permute({1, 0}),
            .op = op,
            .b = make.random(kF32, {columns}, bell(2, 0.5)).strided({rows, columns}, {0, 1}),
            .out = make.output("out", type, {rows, columns})};
  }
};

struct CopyRowsSpec {
  static constexpr std::string_view kOp = "copy_rows";
  static double arithmetic_error() { return 0; }

  int64_t count = 1;
  int64_t row = 0;  // In elements.
  bool from_pool = false;
  bool to_pool = false;

  Work work() const { return {.bytes = static_cast<double>(4 * count * row)}; }

  /// Every other row of a pool, last first, named in a table's first column.
  Tensor slots(Operands& make, int64_t first) const {
    std::vector<int32_t> table(3 * count, -1);
    for (int64_t i = 0; i < count; ++i)
      table[3 * i] = static_cast<int32_t>(first + 2 * (count - 1 - i));
    return make.integers({count, 3}, table).select(1, 0);
  }

  CopyRows build(Operands& make) const {
    constexpr int64_t kGap = 8;
    const auto shape = [&](bool is_pool) { return Shape{is_pool ? 2 * count : count, row + kGap}; };
    return {.from = make.random(kF16, shape(from_pool)).slice(1, 0, row),
            .from_rows = from_pool ? slots(make, 0) : Tensor(),
            .to = make.output("to", kF16, shape(to_pool)).slice(1, kGap, kGap + row),
            .to_rows = to_pool ? slots(make, 1) : Tensor()};
  }
};

}  // namespace

void add_copy_cases(CaseList& list) {
  for (const waypoint::Preset& preset : waypoint::kPresets) {
    const int64_t height = preset.latent_height;
    const int64_t width = preset.latent_width;
    list.add(kProduction, preset.label("to_patches"), patches(1, height, width, false));
    list.add(kProduction, preset.label("from_patches"), patches(1, height, width, true));
    list.add(kProduction, preset.label("to_decoder"), channels_last(height, width));
    // The memory of the decoder's last three blocks.
    const int64_t memory = 3 * (4 * height) * (4 * width) * 64;
    list.add(kProduction, preset.label("recall"), CopyRowsSpec{.row = memory, .from_pool = true});
    list.add(kProduction, preset.label("remember"), CopyRowsSpec{.row = memory, .to_pool = true});
  }
  list.add(kSmall, "to_patches", patches(2, 4, 6, false));
  list.add(kSmall, "from_patches", patches(2, 4, 6, true));
  list.add(kSmall, "to_decoder", channels_last(5, 7));
  list.add(kSmall, "dense",
           CopySpec{.shape = {5003}, .order = {0}, .to = kBf16, .activation = kSilu});
  list.add(kSmall, "gaps",
           CopySpec{.shape = {7, 3, 19},
                    .order = {2, 0, 1},
                    .from = kBf16,
                    .to = kF16,
                    .activation = kRelu,
                    .step = 3});
  list.add(kSmall, "one_element", CopySpec{.shape = {1}, .order = {0}, .from = kF16});

  list.add(kSmall, "add", CombineSpec{});
  list.add(kSmall, "subtract", CombineSpec{.op = Operator::kSubtract, .type = kF16});
  list.add(kSmall, "multiply", CombineSpec{.op = Operator::kMultiply, .rows = 1});
  list.add(kSmall, "divide", CombineSpec{.op = Operator::kDivide, .type = kF32, .rows = 200});

  list.add(kSmall, "gather", CopyRowsSpec{.count = 3, .row = 9000, .from_pool = true});
  list.add(kSmall, "scatter", CopyRowsSpec{.count = 3, .row = 520, .to_pool = true});
  list.add(kSmall, "pool_to_pool",
           CopyRowsSpec{.count = 5, .row = 8, .from_pool = true, .to_pool = true});
  list.add(kSmall, "in_order", CopyRowsSpec{.count = 2, .row = 64});
}

}  // namespace quark::ops
