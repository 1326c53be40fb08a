#include "ops/gemm/gemm.h"

#include "kernels/int8_store.h"
#include "ops/define.h"
#include "ops/host/int8.h"

namespace quark::ops {
namespace {

Signature signature_of(const BeginNorm& op) {
  return {
      .op = "begin_norm",
      .fields = {{"x", op.x, "aligned_rows [M, N]"},
                 {"next_scale", op.next_scale, "f32 aligned_rows [groups of M, N]"},
                 {"next_a", op.next_a,
                  op.next_block_scales ? "out any aligned_rows [M, N]" : "out aligned_rows [M, N]"},
                 {"next_squares", op.next_squares, "optional out"},
                 {"next_block_scales", op.next_block_scales, "optional out"}},
      .dynamic = "",
      .allows_empty = false};
}

void begin_norm_kernel(const Arguments& arguments) {
  constexpr int kWarps = 4;
  const Matrix x = input_matrix(arguments["x"]);
  const Argument blocks = arguments["next_block_scales"];
  const int columns = blocks ? kColumnsPerBlockScale : kColumnsPerSquareSum;
  set_grid({ceil_div(arguments["x"].extent(0), kRowsPerSquareBlock),
            ceil_div(x.columns, kWarps * columns), 1},
           kWarps * ir::kWarpSize);
  let_next_kernel_start();
  wait_for_previous_kernel();

  const TileCoord coord{block_index(0) * kRowsPerSquareBlock,
                        (block_index(1) * kWarps + warp_index()) * columns, kRowsPerSquareBlock,
                        columns};
  const Tile values = load(x, coord);
  const Tile next = values * load(grouped_matrix(arguments["next_scale"], x.rows), coord);
  const Matrix to = output_matrix(arguments["next_a"]);
  blocks ? store_int8(to, blocks, next) : store(to, next);
  if (const Argument squares = arguments["next_squares"])
    store_square_sums(squares, values, x.rows);
}

void launch_kernel(Queue& queue, const BeginNorm& op) {
  launch(queue, signature_of(op), begin_norm_kernel);
}

void compute_on_host(const BeginNorm& op) {
  host::for_each_row(op.x, [&](int64_t row) {
    const host::Row values = host::row_of(op.x, row, op.x.extent(0));
    if (op.next_squares)
      host::store_square_sums({&values[0], values.size()}, op.next_squares, row, 0);
    host::Row next = values * host::row_of(op.next_scale, row, op.x.extent(0));
    if (op.next_block_scales)
      host::scale_blocks({&next[0], next.size()}, op.next_block_scales, row, 0);
    host::store_row(next, op.next_a, row);
  });
}

}  // namespace

void run(Queue& queue, const BeginNorm& op) {
  const Validator check(queue, signature_of(op));
  check("x").extent_multiple(1, 8);
  check("next_squares").square_sums_of(check["M"], check["N"]);
  check("next_block_scales").block_scales_of("next_a", op.next_a);
  dispatch(queue, op, compute_on_host, launch_kernel);
}

}  // namespace quark::ops
