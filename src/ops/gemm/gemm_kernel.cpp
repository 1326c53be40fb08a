#include "core/fp8.h"
#include "kernels/block_scales_kernel.h"
#include "kernels/square_sums_kernel.h"
#include "lang/kernel.h"
#include "ops/activation_kernel.h"
#include "ops/gemm/gemm.h"
#include "ops/gemm/projection.h"
#include "quark/lang/math.h"

namespace quark::ops {

using namespace kernels;
using namespace lang;

namespace {

struct Options {
  GemmPlan plan;
  Activation activation;
  bool constant_weight;

  bool operator==(const Options&) const = default;
};

/// As `RowScaling` defines them.
Tile row_scales(const Arguments& arguments, const Window& window) {
  const Matrix growth = grouped_matrix(arguments["growth"], arguments["a"].extent(0));
  const auto norms = [&](const char* sums) {
    return map(totals_of_squares(arguments[sums], window, growth.rows),
               [](F32 total) { return sqrt(total); });
  };
  const Tile growths = Tile::by_row(
      window, [&](I32 row) { return load_float(growth.start_of(min(row, growth.rows - 1))); });
  return map(norms("residual_squares") + growths * norms("input_squares"),
             [](F32 bound) { return max(bound * (1 / kLargestE4m3), kSmallestScale); });
}

void store_row_scales(const Argument& to, const Tile& scales) {
  const Window& window = scales.window();
  for (int fragment = 0; fragment < window.row_fragments(); ++fragment) {
    const I32 row = window.lane_row(fragment);
    store_floats(to.output() + row, {scales.fragment(fragment, 0)[0]},
                 (window.lane_column(0) == 0) & (row < to.extent(0)));
  }
}

/// Writes the next GEMM's A, and what that needs to finish its norm.
Epilogue store_next(const Arguments& arguments) {
  const int rows = arguments["a"].extent(0);
  const Argument next_a = arguments["next_a"];
  const Argument blocks = arguments["next_block_scales"];
  const Argument squares = arguments["next_squares"];
  const Argument next_rows = arguments["next_rows"];
  const Epilogue scale = multiply(grouped(arguments["next_scale"], rows));
  const auto prepare = [=, &arguments](const Window& window) -> Epilogue::Finish {
    const Epilogue::Finish scaled = scale.prepare(window);
    const Tile by_row = next_rows ? row_scales(arguments, window) : Tile(window, 1);
    const Tile inverses = next_rows ? map(by_row, [](F32 x) { return reciprocal(x); }) : by_row;
    return [=](const Tile& y) {
      if (next_a) {
        const Tile next = scaled(y) * inverses;
        store(output_matrix(next_a), blocks ? scale_blocks(blocks, next, rows) : next);
      }
      if (squares) store_square_sums(squares, y, rows);
      if (next_rows) store_row_scales(next_rows, by_row);
      return y;
    };
  };
  return {.prepare = prepare, .registers_per_fragment = scale.registers_per_fragment};
}

void gemm_kernel(const Arguments& arguments, const Options& options) {
  const int rows = arguments["a"].extent(0);
  project(arguments, options.plan, options.constant_weight,
          activate(options.activation) | multiply(grouped(arguments["gate"], rows)) |
              add(grouped(arguments["residual"], rows)) | store(arguments["out"]) |
              store_next(arguments));
}

}  // namespace

void detail::launch_kernel(Queue& queue, const Gemm& op) {
  const GemmProblem problem =
      problem_of("gemm", op, op.next_block_scales ? kColumnsPerBlockScale : kColumnsPerSquareSum);
  const double bytes = bytes_of(op.a) + bytes_of(op.weight) + bytes_of(op.residual) +
                       bytes_of(op.out) + bytes_of(op.next_a);
  const Options options{GemmPlan::choose(problem, target_of(queue)), op.activation,
                        op.constant_weight};
  launch(queue, "gemm", gemm_kernel, options,
         {{"a", op.a},
          {"weight", op.weight},
          {"a_squares", op.a_squares},
          {"a_scales", op.a_scales},
          {"a_block_scales", op.a_block_scales},
          {"weight_scales", op.weight_scales},
          {"bias", op.bias},
          {"gate", op.gate},
          {"residual", op.residual},
          {"out", op.out},
          {"next_scale", op.next_scale},
          {"next_a", op.next_a},
          {"next_block_scales", op.next_block_scales},
          {"next_squares", op.next_squares},
          {"residual_squares", op.next_rows.residual_squares},
          {"input_squares", op.next_rows.input_squares},
          {"growth", op.next_rows.growth},
          {"next_rows", op.next_rows.scales},
          {"upcoming", op.upcoming}},
         problem.summary(bytes));
}

}  // namespace quark::ops
