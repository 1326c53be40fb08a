#include "ops/product/linear.h"

#include "lang/kernel.h"
#include "lang/math.h"
#include "lang/sync.h"
#include "ops/activation.h"

namespace quark::ops {

using namespace lang;

namespace {

/// What an RMS norm would have multiplied each row by, from the partial sums of its squares.
Tile norm_factors(const Argument& squares, int depth, const Window& window) {
  const int parts = squares.extent(1);
  const int width = parts % 4 == 0 ? 4 : 1;
  return Tile::by_row(window, [&](I32 row) {
    const Pointer start = squares.input().advanced(min(row, squares.extent(0) - 1), parts);
    F32 sum = 0;
    for (int first = 0; first < parts; first += kQuadSize * width) {
      const I32 own = lane_index() % kQuadSize * width + first;
      for (const F32 part : load_floats(start + own, width, own < parts)) sum = sum + part;
    }
    return rsqrt(sum_over_lanes(sum, kQuadSize) * (1.0 / depth) + kRmsEpsilon);
  });
}

}  // namespace

MainLoop choose_main_loop(std::string_view op, const Tensor& a, const Tensor& weight,
                          int epilogue_columns, const ir::Target& target) {
  const ProductProblem problem{op, static_cast<int>(a.extent(0)),
                               static_cast<int>(weight.extent(0)), static_cast<int>(a.extent(1)),
                               epilogue_columns};
  if (target.has(ir::Capability::kWarpgroupMatrix)) return WarpgroupLoop::choose(problem, target);
  return WarpLoop::choose(problem, target);
}

void build_linear(const Arguments& arguments, const MainLoop& loop, bool constant_weight,
                  const Epilogue& epilogue) {
  const Argument a = arguments["a"];
  const Argument weight = arguments["weight"];
  const Argument squares = arguments["a_squares"];
  const Argument bias = arguments["bias"];

  const auto prepare = [&](const Window& window) -> Epilogue::Finish {
    const Tile factors = squares ? norm_factors(squares, a.extent(1), window) : Tile(window, 1);
    const std::optional<Tile> biases = load_grouped(bias, a.extent(0), window);
    return [=, finish = epilogue.prepare(window)](const Tile& product) {
      finish(biases ? product * factors + *biases : product * factors);
    };
  };
  const Epilogue whole{epilogue.columns,
                       epilogue.registers + grouped_registers(bias, epilogue.columns), prepare};

  if (const auto* hopper = std::get_if<WarpgroupLoop>(&loop)) {
    hopper->build(a, weight, constant_weight, whole);
  } else {
    std::get<WarpLoop>(loop).build(gather_from(input_matrix(a)), a.extent(0), input_matrix(weight),
                                   a.dtype, whole);
  }
}

std::optional<Tile> load_grouped(const Argument& operand, int rows, const Window& window) {
  if (!operand) return std::nullopt;
  return load(grouped_matrix(operand, rows), window);
}

int grouped_registers(const Argument& operand, int columns) {
  if (!operand) return 0;
  return operand.extent(0) == 1 ? columns / 4 : columns / 2;
}

}  // namespace quark::ops
