#include "ops/norm/begin_norm.h"

#include "kernels/square_sums_kernel.h"
#include "lang/matrix.h"
#include "lang/sync.h"
#include "ops/dispatch.h"
#include "ops/launch.h"
#include "ops/rows/on_host.h"
#include "ops/validate.h"

namespace quark::ops {

using namespace kernels;
using namespace lang;

namespace {

void begin_norm_kernel(const Arguments& arguments, const NoOptions& /*options*/) {
  constexpr int kWarps = 4;
  const Matrix x = input_matrix(arguments["x"]);
  set_grid({ceil_div(x.rows, kRowsPerSquareBlock),
            ceil_div(x.columns, kWarps * kColumnsPerSquareSum), 1},
           kWarps * ir::kWarpSize);
  let_next_kernel_start();
  wait_for_previous_kernel();

  const Window window{block_index(0) * kRowsPerSquareBlock,
                      (block_index(1) * kWarps + warp_index()) * kColumnsPerSquareSum,
                      kRowsPerSquareBlock, kColumnsPerSquareSum};
  const Tile values = load(x, window);
  store(output_matrix(arguments["next_a"]),
        values * load(grouped_matrix(arguments["next_scale"], x.rows), window));
  store_square_sums(arguments["next_squares"], values, x.rows);
}

void launch_kernel(Queue& queue, const BeginNorm& op) {
  launch(queue, "begin_norm", begin_norm_kernel, {},
         {{"x", op.x},
          {"next_scale", op.next_scale},
          {"next_a", op.next_a},
          {"next_squares", op.next_squares}});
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
  const Validator check("begin_norm", queue.device());
  check.required("x", op.x).any_float().shape({kAny, kAny}).extent_multiple(1, 8).aligned_rows();
  check.required("next_scale", op.next_scale).row_groups(op.x.extent(0), op.x.extent(1));
  check.required("next_a", op.next_a).any_float().shape(op.x.shape()).aligned_rows();
  check.required("next_squares", op.next_squares).square_sums_of(op.x.extent(0), op.x.extent(1));

  dispatch(queue, op, compute_on_host, launch_kernel);
}

}  // namespace quark::ops
