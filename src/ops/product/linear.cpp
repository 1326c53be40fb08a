#include "ops/product/linear.h"

#include "lang/kernel.h"
#include "lang/warpgroup_matrix.h"
#include "ops/activation.h"
#include "ops/square_sums_kernel.h"
#include "quark/lang/math.h"

namespace quark::ops {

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
  return factors *
         rsqrt(totals_of_squares(squares, window, a.extent(0)) * (1.0 / a.extent(1)) + kRmsEpsilon);
}

/// Whether each window of so many rows lies within a group.
bool has_one_group(const Argument& operand, int rows, int window_rows) {
  return operand.extent(0) == 1 || rows / operand.extent(0) % window_rows == 0;
}

}  // namespace

Feed feed_from(const Arguments& arguments, int tile_rows, bool constant_weight) {
  const Argument a = arguments["a"];
  const MappedTensor map = mapped_by_rows(a, tile_rows);
  const int depth = kStepBytes / size_of(a.dtype);
  return {.rows = a.extent(0),
          .steps = ceil_div(a.extent(1), depth),
          .left = [=](I32 row, I32 step, const auto& copy) { copy({map, {step * depth, row}}); },
          .left_maps = {map},
          .weight = arguments["weight"],
          .weight_column = [=](I32 step, int /*tap*/) { return step * depth; },
          .constant_weight = constant_weight,
          .upcoming = arguments["upcoming"]};
}

MainLoop choose_main_loop(const ProductProblem& problem, const ir::Target& target) {
  if (target.has(ir::Capability::kWgmma) && !problem.half_sums && problem.dtype != DType::kI8 &&
      problem.group_rows == 0)
    return WarpgroupLoop::choose(problem, target);
  return choose_warp_fed_loop(problem, target);
}

MainLoop choose_warp_fed_loop(const ProductProblem& problem, const ir::Target& target) {
  if (target.has(ir::Capability::kSimdgroupMatrix)) return SimdLoop::choose(problem, target);
  return WarpLoop::choose(problem, target);
}

void build(const MainLoop& loop, const WarpFeed& feed, const Epilogue& epilogue) {
  if (const auto* metal = std::get_if<SimdLoop>(&loop)) return metal->build(feed, epilogue);
  std::get<WarpLoop>(loop).build(feed, epilogue);
}

void build_linear(const Arguments& arguments, const MainLoop& loop, bool constant_weight,
                  const Epilogue& epilogue) {
  const Argument a = arguments["a"];
  const Argument weight = arguments["weight"];
  const Argument weight_scales = arguments["weight_scales"];
  const Argument bias = arguments["bias"];
  const auto* hopper = std::get_if<WarpgroupLoop>(&loop);

  const auto prepare = [&](const Window& window) -> Epilogue::Finish {
    const Tile factors = hopper != nullptr ? row_factors(arguments, window) : Tile(window, 1);
    const std::optional<Tile> scales = load_grouped(weight_scales, a.extent(0), window);
    const std::optional<Tile> biases = load_grouped(bias, a.extent(0), window);
    return [=, finish = epilogue.prepare(window)](const Tile& product) {
      const Tile scaled = scales ? product * factors * *scales : product * factors;
      finish(biases ? scaled + *biases : scaled);
    };
  };
  const Epilogue whole{epilogue.columns,
                       epilogue.registers + grouped_registers(bias, a.extent(0), epilogue.columns) +
                           grouped_registers(weight_scales, a.extent(0), epilogue.columns),
                       prepare};

  if (hopper != nullptr) {
    hopper->build(feed_from(arguments, hopper->tile_rows, constant_weight), whole);
  } else {
    build(loop,
          {a.extent(0), gather_from(input_matrix(a)), arguments["a_block_scales"], weight,
           constant_weight, [&](const Window& window) { return row_factors(arguments, window); }},
          whole);
  }
}

std::optional<Tile> load_grouped(const Argument& operand, int rows, const Window& window) {
  if (!operand) return std::nullopt;
  const Matrix matrix = grouped_matrix(operand, rows);
  if (!has_one_group(operand, rows, window.rows)) return load(matrix, window);
  const Pointer start = matrix.start_of(min(window.row, rows - 1));
  return load({rows, matrix.columns, [&](I32) { return start; }}, window);
}

int grouped_registers(const Argument& operand, int rows, int columns) {
  if (!operand) return 0;
  return has_one_group(operand, rows, kRowsPerWarp) ? columns / 4 : columns / 2;
}

}  // namespace quark::ops
