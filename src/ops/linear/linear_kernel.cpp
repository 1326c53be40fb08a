#include <cmath>

#include "lang/kernel.h"
#include "ops/linear/linear.h"
#include "ops/product/linear.h"
#include "ops/rows/output.h"

namespace quark::ops {

using namespace lang;

namespace {

struct Options {
  MainLoop loop;
  int matrices;
  float alpha;
  float beta;
  Activation activation;
  bool glu;
  bool constant_weight;

  bool operator==(const Options&) const = default;
};

/// The rows that the main loop sees. Each matrix gets whole tiles of them, so some are padding.
class PaddedRows {
 public:
  PaddedRows(const Arguments& arguments, const Options& options)
      : groups_(arguments["groups"]),
        matrices_(options.matrices),
        out_rows_(arguments["out"].extent(0)),
        repeats_(out_rows_ / arguments["a"].extent(0)),
        own_(out_rows_ / matrices_),
        padded_(groups_         ? groups_.extent(1) - 1
                : matrices_ > 1 ? round_up(own_, rows_fetched_together(options.loop))
                                : own_) {}

  int count() const { return padded_ * (groups_ ? groups_.extent(0) : matrices_); }
  /// Negative for a group that is not in use.
  I32 matrix_of(I32 row) const {
    if (!groups_) return min(row / padded_, matrices_ - 1);
    return select(entry(row, 0) < matrices_, entry(row, 0), -1);
  }
  Bool exists(I32 row) const {
    return groups_ ? entry(row, row % padded_ + 1) >= 0 : within(row) < own_;
  }
  /// For padding, these two give some row that exists.
  I32 out_row(I32 row) const {
    if (groups_) return max(entry(row, row % padded_ + 1), 0);
    return matrix_of(row) * own_ + min(within(row), own_ - 1);
  }
  I32 a_row(I32 row) const { return out_row(row) / repeats_; }

  /// Of a [G, N] tensor.
  Matrix beside_out(const Argument& tensor, const Pointer& start) const {
    return {count(), tensor.extent(1),
            [this, tensor, start](I32 row) {
              return start.advanced(out_row(row) / (out_rows_ / tensor.extent(0)),
                                    tensor.stride(0));
            },
            [this](I32 row) { return exists(row); }};
  }

 private:
  static int rows_fetched_together(const MainLoop& loop) {
    const auto* hopper = std::get_if<WarpgroupLoop>(&loop);
    const int tile_rows = std::visit([](const auto& any) { return any.tile_rows; }, loop);
    return hopper != nullptr ? tile_rows * hopper->multicast : tile_rows;
  }

  I32 within(I32 row) const { return matrices_ > 1 ? row % padded_ : row; }
  I32 entry(I32 row, I32 column) const {
    return load_int(groups_.input().advanced(row / padded_, groups_.stride(0)) + column);
  }

  Argument groups_;
  int matrices_;
  int out_rows_;
  int repeats_;
  int own_;
  int padded_;
};

class Kernel {
 public:
  Kernel(const Arguments& arguments, const Options& options)
      : arguments_(arguments),
        options_(options),
        rows_(arguments, options),
        out_(arguments["out"]),
        halves_(options.glu ? 2 : 1) {}

  void build() const {
    const Argument a = arguments_["a"];
    const WeightRows weight_rows{halves_ * out_.extent(1),
                                 [&](I32 row) { return rows_.matrix_of(row); }, options_.glu};
    const Epilogue epilogue{halves_ * kGluRun, registers(),
                            [&](const Window& window) { return prepare(window); }};

    if (const auto* hopper = std::get_if<WarpgroupLoop>(&options_.loop)) {
      Feed feed = feed_from(arguments_, hopper->tile_rows, options_.constant_weight);
      feed.rows = rows_.count();
      feed.left = [&, left = feed.left](I32 row, I32 step, const auto& copy) {
        left(rows_.a_row(row), step, copy);
      };
      feed.weight_rows = weight_rows;
      hopper->build(feed, epilogue);
      return;
    }
    const Gather left = [&](I32 row, I32 column) {
      return Chunk{a.input().advanced(rows_.a_row(row), a.stride(0)) + column,
                   rows_.exists(row) & (column < a.extent(1))};
    };
    ops::build(options_.loop,
               {.rows = rows_.count(),
                .left = left,
                .weight = arguments_["weight"],
                .constant_weight = options_.constant_weight,
                .weight_rows = weight_rows,
                .skips_tiles = static_cast<bool>(arguments_["groups"])},
               epilogue);
  }

 private:
  /// One half's part of an operand that is [1 or B, 1 or W].
  Tile by_column(const Argument& operand, const Window& window, int half) const {
    const Pointer start = operand.input().advanced(
        operand.extent(0) > 1 ? rows_.matrix_of(window.row) : 0, operand.stride(0));
    if (operand.extent(1) == 1) return {window, load_float(start)};
    const int columns = out_.extent(1);
    return load({rows_.count(), columns, [&](I32) { return start + half * columns; }}, window);
  }

  /// Returns what makes h of one half's product.
  std::function<Tile(const Tile&)> prepare_half(const Window& window, int half) const {
    const Argument a_scale = arguments_["a_scale"];
    const Argument weight_scale = arguments_["weight_scale"];
    const Argument bias = arguments_["bias"];
    const Tile by_row = Tile::by_row(window, [&](I32 row) -> F32 {
      if (!a_scale) return options_.alpha;
      const I32 index = a_scale.extent(0) > 1 ? rows_.a_row(row) : 0;
      return load_float(a_scale.input().advanced(index, a_scale.stride(0))) * options_.alpha;
    });
    const Tile scales = weight_scale ? by_column(weight_scale, window, half) : Tile(window, 1);
    const auto biases = bias ? std::optional(by_column(bias, window, half)) : std::nullopt;
    return [=](const Tile& product) {
      const Tile scaled = product * (by_row * scales);
      return biases ? scaled + *biases : scaled;
    };
  }

  Epilogue::Finish prepare(const Window& of_product) const {
    const Window window{of_product.row, of_product.column / halves_, of_product.rows, kGluRun};
    const auto beside_out = [&](const Argument& operand) -> std::optional<Tile> {
      if (!operand) return std::nullopt;
      return load(rows_.beside_out(operand, operand.input()), window);
    };
    return [this, first = prepare_half(window, 0), second = prepare_half(window, halves_ - 1),
            gates = beside_out(arguments_["gate"]), residuals = beside_out(arguments_["residual"]),
            factor = output_factor(arguments_["out_scale"]),
            to = Destination(rows_.beside_out(out_, out_.output()), window)](const Tile& product) {
      Tile y = activate(first(product.column_range(0, kGluRun)), options_.activation);
      if (options_.glu) y = y * second(product.column_range(kGluRun, kGluRun));
      if (gates) y = y * *gates;
      if (residuals) y = y + *residuals * options_.beta;
      to.store(y * factor);
    };
  }

  int registers() const {
    const auto taken_by = [&](const char* name, int each) {
      return arguments_[name] && arguments_[name].extent(1) > 1 ? each : 0;
    };
    return 2 + taken_by("weight_scale", halves_ * kGluRun / 4) +
           taken_by("bias", halves_ * kGluRun / 4) + taken_by("gate", kGluRun / 2) +
           taken_by("residual", kGluRun / 2);
  }

  const Arguments& arguments_;
  const Options& options_;
  PaddedRows rows_;
  Argument out_;
  int halves_;
};

void linear_kernel(const Arguments& arguments, const Options& options) {
  Kernel(arguments, options).build();
}

/// The rows that are likely to be multiplied, with their padding.
int busy_rows(const detail::RoutedLinear& op) {
  const int64_t rows = op.out.extent(0);
  const int64_t matrices = op.matrices();
  if (!op.groups)
    return static_cast<int>(matrices > 1 ? matrices * round_up(rows / matrices, 64) : rows);
  const int64_t tile = op.groups.extent(1) - 1;
  const double each = static_cast<double>(rows) / static_cast<double>(matrices);
  const double tiles =
      std::max(1 - std::exp(-each), each / static_cast<double>(tile) + 0.5 * (each > 1));
  return static_cast<int>(std::ceil(tiles * static_cast<double>(matrices)) *
                          static_cast<double>(tile));
}

}  // namespace

void detail::launch_kernel(Queue& queue, const RoutedLinear& op) {
  const int64_t w = op.weight.extent(-2);
  const ProductProblem problem{
      .op = op.groups ? (op.glu ? "expert_glu" : "expert_linear") : (op.glu ? "glu" : "linear"),
      .rows = busy_rows(op),
      .columns = static_cast<int>(w),
      .depth = static_cast<int>(op.a.extent(1)),
      .epilogue_columns = (op.glu ? 2 : 1) * kGluRun,
      .dtype = op.a.dtype(),
      .fast_accum = op.fast_accum,
      .gathers = static_cast<bool>(op.groups),
      .group_rows = op.groups ? static_cast<int>(op.groups.extent(1) - 1) : 0};
  const Options options{choose_main_loop(problem, target_of(queue)),
                        static_cast<int>(op.matrices()),
                        op.alpha,
                        op.beta,
                        op.activation,
                        op.glu,
                        op.constant_weight && !op.groups};
  launch(queue, "linear", linear_kernel, options,
         {{"a", op.a},
          {"weight", op.weight.reshape({op.matrices() * w, op.a.extent(1)})},
          {"groups", op.groups},
          {"a_scale", op.a_scale},
          {"weight_scale", op.weight_scale},
          {"bias", op.bias},
          {"gate", op.gate},
          {"residual", op.residual},
          {"out_scale", op.out_scale},
          {"out", op.out},
          {"upcoming", Tensor()}},
         problem.summary(0));
}

}  // namespace quark::ops
