#include <algorithm>

#include "lang/kernel.h"
#include "lang/matrix.h"
#include "lang/sync.h"
#include "ops/activation_kernel.h"
#include "ops/launch.h"
#include "ops/norm/norm.h"
#include "quark/lang/math.h"

namespace quark::ops {

using namespace lang;

namespace {

constexpr int kRun = 8;
constexpr int kMostThreads = 256;

F32 sum_over_block(F32 x) {
  const int warps = geometry().threads / ir::kWarpSize;
  const Pointer partials = shared_buffer(DType::kF32, warps);
  store_floats(partials + warp_index(), {sum_over_lanes(x, ir::kWarpSize)}, lane_index() == 0);
  sync_block();
  F32 total = 0;
  for (const F32 partial : load_floats(partials, warps)) total = total + partial;
  return total;
}

/// A block takes a row. The passes merge the second load of each run with the first.
void rms_norm_kernel(const Arguments& arguments, const Activation& activation) {
  const Argument x = arguments["x"];
  const int rows = x.extent(0);
  const int columns = x.extent(1);
  const int threads = std::min(kMostThreads, round_up(columns / kRun, ir::kWarpSize));
  set_geometry({.blocks = {rows, 1, 1}, .threads = threads});
  let_next_kernel_start();
  wait_for_previous_kernel();

  const I32 row = block_index();
  const auto run_of = [&](const Argument& operand, I32 column, float if_absent) {
    if (!operand) return std::vector<F32>(kRun, if_absent);
    return load_floats(grouped_matrix(operand, rows).start_of(row) + column, kRun,
                       column < columns);
  };

  F32 squares = 0;
  for (int first = 0; first < columns; first += threads * kRun) {
    for (const F32 value : run_of(x, thread_index() * kRun + first, 0))
      squares = fma(value, value, squares);
  }
  const F32 factor = rsqrt(sum_over_block(squares) * (1.0 / columns) + kRmsEpsilon);

  for (int first = 0; first < columns; first += threads * kRun) {
    const I32 column = thread_index() * kRun + first;
    std::vector<F32> values = run_of(x, column, 0);
    const std::vector<F32> scales = run_of(arguments["scale"], column, 1);
    const std::vector<F32> shifts = run_of(arguments["shift"], column, 0);
    for (int i = 0; i < kRun; ++i) {
      values[i] = activate(fma(values[i] * factor, scales[i], shifts[i]), activation);
    }
    store_floats(output_matrix(arguments["out"]).start_of(row) + column, values, column < columns);
  }
}

}  // namespace

void detail::launch_kernel(Queue& queue, const RmsNorm& op) {
  launch(queue, "rms_norm", rms_norm_kernel, op.activation,
         {{"x", op.x}, {"scale", op.scale}, {"shift", op.shift}, {"out", op.out}});
}

}  // namespace quark::ops
