#include "ops/gemm/gemm.h"

#include "kernels/row_parts_kernel.h"
#include "ops/define.h"

namespace quark::ops {
namespace {

Signature signature_of(const BeginNorm& op) {
  return {.op = "begin_norm",
          .fields = {{"x", op.x, "aligned_rows [M, N]"},
                     {"next_scale", op.next_scale, "f32 aligned_rows [groups of M, N]"},
                     {"next_a", op.next_a, "out aligned_rows [M, N]"},
                     {"next_squares", op.next_squares, "out"}},
          .dynamic = "",
          .allows_empty = false};
}

void begin_norm_kernel(const Arguments& arguments) {
  constexpr int kWarps = 4;
  const Matrix x = input_matrix(arguments["x"]);
  set_grid({ceil_div(arguments["x"].extent(0), kRowsPerSquareBlock),
            ceil_div(x.columns, kWarps * kColumnsPerSquareSum), 1},
           kWarps * ir::kWarpSize);
  let_next_kernel_start();
  wait_for_previous_kernel();

  const TileCoord coord{block_index(0) * kRowsPerSquareBlock,
                        (block_index(1) * kWarps + warp_index()) * kColumnsPerSquareSum,
                        kRowsPerSquareBlock, kColumnsPerSquareSum};
  const Tile values = load(x, coord);
  store(output_matrix(arguments["next_a"]),
        values * load(grouped_matrix(arguments["next_scale"], x.rows), coord));
  store_square_sums(arguments["next_squares"], values, x.rows);
}

void launch_kernel(Queue& queue, const BeginNorm& op) {
  launch(queue, signature_of(op), begin_norm_kernel);
}

void compute_on_host(const BeginNorm& op) {
  host::for_each_row(op.x, [&](int64_t row) {
    const host::Row values = host::row_of(op.x, row, op.x.extent(0));
    host::store_square_sums({&values[0], values.size()}, op.next_squares, row, 0);
    host::store_row(values * host::row_of(op.next_scale, row, op.x.extent(0)), op.next_a, row);
  });
}

}  // namespace

void run(Queue& queue, const BeginNorm& op) {
  const Validator check(queue, signature_of(op));
  check("x").extent_multiple(1, 8);
  check("next_squares").square_sums_of(check["M"], check["N"]);
  dispatch(queue, op, compute_on_host, launch_kernel);
}

}  // namespace quark::ops
