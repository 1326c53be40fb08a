#include <cmath>
#include <functional>

#include "kernels/gemm/gemm.h"
#include "lang/kernel.h"
#include "ops/launch.h"
#include "ops/linear/linear.h"
#include "ops/rows/output.h"

namespace quark::ops {

using namespace kernels;
using namespace lang;

namespace {

struct Options {
  GemmPlan plan;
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
                : matrices_ > 1 ? round_up(own_, options.plan.row_alignment())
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

/// Makes h of one half's tile. Without a GLU there is only the first.
Epilogue scale_and_bias(const Arguments& arguments, float alpha, const PaddedRows& rows, int half) {
  const int columns = arguments["out"].extent(1);
  // Of an operand that is [1 or B, 1 or W].
  const auto by_column = [=, &rows](const Argument& operand) -> Source {
    const auto load_window = [=, &rows](const Window& window) -> Tile {
      const Pointer start = operand.input().advanced(
          operand.extent(0) > 1 ? rows.matrix_of(window.row) : 0, operand.stride(0));
      if (operand.extent(1) == 1) return {window, load_float(start)};
      return load({rows.count(), columns, [&](I32) { return start + half * columns; }}, window);
    };
    return operand ? Source{load_window, operand.extent(1) > 1 ? kOneRow : 0} : Source();
  };
  const Argument a_scale = arguments["a_scale"];
  const Source weight_scale = by_column(arguments["weight_scale"]);
  const auto prepare = [=, &rows](const Window& window) -> Epilogue::Finish {
    const Tile by_row = Tile::by_row(window, [&](I32 row) -> F32 {
      if (!a_scale) return alpha;
      const I32 index = a_scale.extent(0) > 1 ? rows.a_row(row) : 0;
      return load_float(a_scale.input().advanced(index, a_scale.stride(0))) * alpha;
    });
    const Tile scales = weight_scale.load ? weight_scale.load(window) : Tile(window, 1);
    return [=](const Tile& x) { return x * (by_row * scales); };
  };
  return Epilogue{prepare, /*registers=*/2, weight_scale.registers_per_fragment} |
         add(by_column(arguments["bias"]));
}

void linear_kernel(const Arguments& arguments, const Options& options) {
  const Argument out = arguments["out"];
  const PaddedRows rows(arguments, options);
  const auto beside_out = [&](const char* name) -> Source {
    const Argument operand = arguments[name];
    const auto load_window = [=, &rows](const Window& window) {
      return load(rows.beside_out(operand, operand.input()), window);
    };
    return operand ? Source{load_window, kAllRows} : Source();
  };
  const auto h = [&](int half) { return scale_and_bias(arguments, options.alpha, rows, half); };
  const Epilogue activated = h(0) | activate(options.activation);
  const Source out_factor = {
      [&](const Window& window) { return Tile(window, output_factor(arguments["out_scale"])); }};

  gemm(options.plan,
       gathered(arguments["a"], rows.count(), std::bind_front(&PaddedRows::a_row, &rows),
                std::bind_front(&PaddedRows::exists, &rows)),
       {.matrix = arguments["weight"],
        .is_constant = options.constant_weight,
        .rows = {(options.glu ? 2 : 1) * out.extent(1),
                 std::bind_front(&PaddedRows::matrix_of, &rows), options.glu},
        .skips_tiles = static_cast<bool>(arguments["groups"])},
       (options.glu ? glu(activated, h(1)) : activated) | multiply(beside_out("gate")) |
           add(beside_out("residual"), options.beta) | multiply(out_factor) |
           scatter([&] { return rows.beside_out(out, out.output()); }));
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
  const GemmProblem problem{
      .op = op.groups ? (op.glu ? "expert_glu" : "expert_linear") : (op.glu ? "glu" : "linear"),
      .m = busy_rows(op),
      .n = static_cast<int>(w),
      .k = static_cast<int>(op.a.extent(1)),
      .epilogue_columns = (op.glu ? 2 : 1) * kGluRun,
      .dtype = op.a.dtype(),
      .fast_accum = op.fast_accum,
      .gathers = static_cast<bool>(op.groups),
      .has_boxes = !op.groups,
      .group_rows = op.groups ? static_cast<int>(op.groups.extent(1) - 1) : 0};
  const Options options{GemmPlan::choose(problem, target_of(queue)),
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
          {"out", op.out}},
         problem.summary(0));
}

}  // namespace quark::ops
