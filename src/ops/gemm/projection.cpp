#include "ops/gemm/projection.h"

#include "kernels/rows/elements.h"
#include "kernels/square_sums_kernel.h"
#include "ops/activation.h"
#include "quark/lang/math.h"

namespace quark::ops {

using namespace kernels;
using namespace lang;

namespace {

/// What an RMS norm would have multiplied each row of `a` by, times the row's scale.
Tile row_factors(const Arguments& arguments, const Window& window) {
  const Argument a = arguments["a"];
  const Argument squares = arguments["a_squares"];
  const Argument scales = arguments["a_scales"];
  Tile factors = Tile::by_row(window, [&](I32 row) {
    return scales ? load_float(scales.input() + min(row, a.extent(0) - 1)) : 1;
  });
  if (!squares) return factors;
  return factors * map(totals_of_squares(squares, window, a.extent(0)) * (1.0 / a.extent(1)),
                       [](F32 mean) { return inverse_rms(mean, kRmsEpsilon); });
}

}  // namespace

void project(const Arguments& arguments, const GemmPlan& plan, bool constant_weight,
             const Epilogue& epilogue) {
  OperandA a = dense(arguments["a"]);
  a.block_scales = arguments["a_block_scales"];
  a.row_factors = [&](const Window& window) { return row_factors(arguments, window); };
  gemm(plan, a,
       {.matrix = arguments["weight"],
        .is_constant = constant_weight,
        .upcoming = arguments["upcoming"]},
       multiply(grouped(arguments["weight_scales"], a.rows)) |
           add(grouped(arguments["bias"], a.rows)) | epilogue);
}

}  // namespace quark::ops
