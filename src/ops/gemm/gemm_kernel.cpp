#include "lang/kernel.h"
#include "ops/activation_kernel.h"
#include "ops/gemm/gemm.h"
#include "ops/product/linear.h"

namespace quark::ops {

using namespace lang;

namespace {

struct Options {
  MainLoop loop;
  Activation activation;
  bool constant_weight;

  bool operator==(const Options&) const = default;
};

void store_square_sums(const Argument& squares, const Tile& y) {
  const Window& window = y.window();
  const Tile sums = row_sum(y * y);
  const I32 part = window.column / kColumnsPerSquareSum;
  for (int fragment = 0; fragment < window.row_fragments(); ++fragment) {
    const I32 row = window.lane_row(fragment);
    const Bool writes =
        (lane_index() % kQuadSize == 0) & (row < squares.extent(0)) & (part < squares.extent(1));
    store_floats(squares.output().advanced(row, squares.extent(1)) + part,
                 {sums.fragment(fragment, 0)[0]}, writes);
  }
}

void gemm_kernel(const Arguments& arguments, const Options& options) {
  constexpr int kColumns = kColumnsPerSquareSum;
  const int rows = arguments["a"].extent(0);
  const Argument gate = arguments["gate"];
  const Argument residual = arguments["residual"];
  const Argument out = arguments["out"];
  const Argument next_scale = arguments["next_scale"];
  const Argument next_a = arguments["next_a"];
  const Argument next_squares = arguments["next_squares"];

  const auto prepare = [&](const Window& window) -> Epilogue::Finish {
    const std::optional<Tile> gates = load_grouped(gate, rows, window);
    const std::optional<Tile> residuals = load_grouped(residual, rows, window);
    const std::optional<Tile> scales = load_grouped(next_scale, rows, window);
    return [&, gates, residuals, scales](const Tile& linear) {
      Tile y = activate(linear, options.activation);
      if (gates) y = y * *gates;
      if (residuals) y = y + *residuals;
      if (out) store(output_matrix(out), y);
      if (next_a) store(output_matrix(next_a), scales ? y * *scales : y);
      if (next_squares) store_square_sums(next_squares, y);
    };
  };
  const int registers = grouped_registers(gate, kColumns) + grouped_registers(residual, kColumns) +
                        grouped_registers(next_scale, kColumns);
  build_linear(arguments, options.loop, options.constant_weight, {kColumns, registers, prepare});
}

}  // namespace

void detail::launch_kernel(Queue& queue, const Gemm& op) {
  const Options options{
      choose_main_loop("gemm", op.a, op.weight, kColumnsPerSquareSum, target_of(queue)),
      op.activation, op.constant_weight};
  launch(queue, "gemm", gemm_kernel, options,
         {{"a", op.a},
          {"weight", op.weight},
          {"a_squares", op.a_squares},
          {"bias", op.bias},
          {"gate", op.gate},
          {"residual", op.residual},
          {"out", op.out},
          {"next_scale", op.next_scale},
          {"next_a", op.next_a},
          {"next_squares", op.next_squares}});
}

}  // namespace quark::ops
