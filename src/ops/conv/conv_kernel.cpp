#include <numeric>

#include "kernels/gemm/gemm.h"
#include "ops/activation_kernel.h"
#include "ops/conv/conv.h"
#include "ops/conv/patches.h"
#include "ops/launch.h"

namespace quark::ops {

using namespace kernels;
using namespace lang;
using conv::Grid;

namespace {

constexpr int kStripWidth = 16;
constexpr int kStripPeriod = 8;  // The rows of the tallest tile.

struct Options {
  GemmPlan plan;
  Grid grid;

  bool operator==(const Options&) const = default;
};

/// With a row for each place of the window, whose pixel `move` may change.
Matrix as_matrix(const Argument& images, const Pointer& base, const Grid& grid,
                 const std::function<Grid::Place(const Grid::Place&)>& move = std::identity()) {
  const auto start_of = [=](I32 row) {
    Grid::Place place = move(grid.place_of(row));
    place.y = min(max(place.y, 0), images.extent(2) - 1);
    place.x = min(max(place.x, 0), images.extent(3) - 1);
    return conv::pixel_at(images, base, place);
  };
  return {grid.rows(), images.extent(4), start_of,
          [=](I32 row) { return conv::has_pixel(images, move(grid.place_of(row))); }};
}

Destination spread_destination(const Argument& out, const Grid& grid, const TileCoord& coord) {
  const int channels = out.extent(4);
  const int frames = out.extent(1) / grid.frames;
  const I32 part = coord.column / channels;
  const auto move = [=](const Grid::Place& place) {
    return Grid::Place{place.world, place.frame * frames + part / 4, place.y * 2 + part / 2 % 2 - 1,
                       place.x * 2 + part % 2 - 1};
  };
  // A block's last tile may reach past the last part.
  const I32 column = select(part < 4 * frames, coord.column % channels, channels);
  return {as_matrix(out, out.output(), grid, move), coord.at_column(column)};
}

/// It waits in its own type, which takes half the registers.
Epilogue add_residual(const Argument& residual, const Grid& grid) {
  if (!residual) return {};
  const auto prepare = [=](const TileCoord& coord) -> Epilogue::Finish {
    return [=, packed = load_packed(as_matrix(residual, residual.input(), grid), coord)](
               const Tile& x) { return x + unpack(packed, coord); };
  };
  return {.prepare = prepare, .registers_per_fragment = kAllRows / 2};
}

void conv_kernel(const Arguments& arguments, const Options& options) {
  const Grid& grid = options.grid;
  const Argument out = arguments["out"];
  const Epilogue activate_and_store = kernels::apply([&](const Tile& x) {
    const Destination to = arguments.option<bool>("spread")
                               ? spread_destination(out, grid, x.coord())
                               : Destination(as_matrix(out, out.output(), grid), x.coord());
    to.store(activate(x, arguments.option<Activation>("activation")));
    return x;
  });
  gemm(options.plan, conv::patches(arguments, grid),
       {.matrix = arguments["weight"], .is_constant = true},
       add(grouped(arguments["bias"], grid.rows())) | add_residual(arguments["residual"], grid) |
           activate_and_store);
}

Options choose_options(const Conv& op, const ir::Target& target) {
  const auto narrow = [](int64_t extent) { return static_cast<int>(extent); };
  Grid grid{.worlds = narrow(op.input.extent(0)),
            .frames = narrow(op.input.extent(1)),
            .height = narrow(window_positions(op, 2)),
            .width = narrow(window_positions(op, 3)),
            .window = narrow(op.weight.extent(1)),
            .stride = op.stride};
  GemmProblem problem{.op = "conv",
                      .n = narrow(op.weight.extent(0)),
                      .epilogue_columns = 16,
                      .dtype = op.input.dtype(),
                      .half_sums = op.half_sums,
                      .streams_weights = false,
                      .gathers = true,
                      .has_boxes = op.stride == 1};
  const bool by_boxes = loads_boxes(problem, target);
  int channels = narrow(op.input.extent(4));
  if (by_boxes) {
    grid.strip_width = kStripWidth;
    grid.strip_height = round_up(grid.height, kStripPeriod);
    channels = round_up(channels, conv::kChannelsPerIteration);
  }
  problem.m = grid.rows();
  problem.k = grid.window * grid.window * channels * (op.second_input ? 2 : 1);
  // With few filters the time goes on fetching pixels, so one box serves all the window's rows.
  if (by_boxes && grid.window == 3 && problem.n <= 64) {
    problem.taps = grid.window;
    problem.tap_rows = kStripWidth;
  }
  GemmPlan plan = GemmPlan::choose(problem, target);
  plan.problem.epilogue_columns =
      std::gcd(std::min(32, plan.share_columns()), op.spread ? narrow(op.out.extent(4)) : 0);
  return {plan, grid};
}

}  // namespace

void detail::launch_kernel(Queue& queue, const Conv& op) {
  const int64_t channels = op.weight.extent(0);
  const Options options = choose_options(op, target_of(queue));
  const Grid& grid = options.grid;
  const GemmProblem unpadded{.op = "conv",
                             .m = grid.worlds * grid.frames * grid.height * grid.width,
                             .n = static_cast<int>(channels),
                             .k = static_cast<int>(op.weight.element_count() / channels),
                             .half_sums = op.half_sums};
  launch(queue,
         signature_of(op).with({{"weight", op.weight.reshape({channels, unpadded.k})},
                                {"bias", op.bias ? op.bias.reshape({1, channels}) : Tensor()}}),
         conv_kernel, options, unpadded.summary(/*bytes=*/0));
}

}  // namespace quark::ops
