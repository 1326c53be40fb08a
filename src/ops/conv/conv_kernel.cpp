#include <numeric>

#include "ops/activation_kernel.h"
#include "ops/conv/conv.h"
#include "ops/conv/patches.h"
#include "ops/product/linear.h"

namespace quark::ops {

using namespace lang;
using conv::Grid;

namespace {

constexpr int kStripWidth = 16;
constexpr int kStripPeriod = 8;  // The rows of the tallest tile.

struct Options {
  MainLoop loop;
  Grid grid;
  bool spread;
  Activation activation;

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

Destination spread_destination(const Argument& out, const Grid& grid, const Window& window) {
  const int channels = out.extent(4);
  const int frames = out.extent(1) / grid.frames;
  const I32 part = window.column / channels;
  const auto move = [=](const Grid::Place& place) {
    return Grid::Place{place.world, place.frame * frames + part / 4, place.y * 2 + part / 2 % 2 - 1,
                       place.x * 2 + part % 2 - 1};
  };
  // A block's last tile may reach past the last part.
  const I32 column = select(part < 4 * frames, window.column % channels, channels);
  return {as_matrix(out, out.output(), grid, move), window.at_column(column)};
}

void conv_kernel(const Arguments& arguments, const Options& options) {
  const Grid& grid = options.grid;
  const Argument weight = arguments["weight"];
  const Argument bias = arguments["bias"];
  const Argument residual = arguments["residual"];
  const Argument out = arguments["out"];

  const auto prepare = [&](const Window& window) -> Epilogue::Finish {
    const std::optional<Tile> biases = load_grouped(bias, grid.rows(), window);
    std::optional<PackedTile> residuals;
    if (residual) residuals = load_packed(as_matrix(residual, residual.input(), grid), window);
    return [&, window, biases, residuals](Tile sum) {
      if (biases) sum = sum + *biases;
      if (residuals) sum = sum + unpack(*residuals, window);
      const Destination to = options.spread
                                 ? spread_destination(out, grid, window)
                                 : Destination(as_matrix(out, out.output(), grid), window);
      to.store(activate(sum, options.activation));
    };
  };
  const int warp_columns =
      std::visit([](const auto& loop) { return loop.warp_columns(); }, options.loop);
  const int columns = std::gcd(std::min(32, warp_columns), options.spread ? out.extent(4) : 0);
  const Epilogue epilogue{columns, residual ? columns / 2 : columns / 4, prepare};
  if (const auto* hopper = std::get_if<WarpgroupLoop>(&options.loop)) {
    hopper->build(conv::feed_patches(arguments, grid, *hopper), epilogue);
  } else {
    build(options.loop,
          {.rows = grid.rows(),
           .left = conv::gather_patches(arguments, grid),
           .weight = weight,
           .constant_weight = true},
          epilogue);
  }
}

Options choose_options(const Conv& op, const ir::Target& target) {
  const auto narrow = [](int64_t extent) { return static_cast<int>(extent); };
  Grid grid{.worlds = narrow(op.input.extent(0)),
            .frames = narrow(op.input.extent(1)),
            .height = narrow(window_positions(op, 2)),
            .width = narrow(window_positions(op, 3)),
            .window = narrow(op.weight.extent(1)),
            .stride = op.stride};
  const bool by_boxes = op.stride == 1 && !op.half_sums && target.has(ir::Capability::kWgmma);
  int channels = narrow(op.input.extent(4));
  if (by_boxes) {
    grid.strip_width = kStripWidth;
    grid.strip_height = round_up(grid.height, kStripPeriod);
    channels = round_up(channels, conv::kChannelsPerStep);
  }
  const int depth = grid.window * grid.window * channels * (op.second_input ? 2 : 1);
  ProductProblem problem{.op = "conv",
                         .rows = grid.rows(),
                         .columns = narrow(op.weight.extent(0)),
                         .depth = depth,
                         .epilogue_columns = 16,
                         .dtype = op.input.dtype(),
                         .half_sums = op.half_sums,
                         .streams_weights = false,
                         .gathers = true};
  // With few filters the time goes on fetching pixels, so one box serves all the window's rows.
  if (by_boxes && grid.window == 3 && problem.columns <= 64) {
    problem.taps = grid.window;
    problem.tap_rows = kStripWidth;
  }
  return {by_boxes ? MainLoop(WarpgroupLoop::choose(problem, target))
                   : choose_warp_fed_loop(problem, target),
          grid, op.spread, op.activation};
}

}  // namespace

void detail::launch_kernel(Queue& queue, const Conv& op) {
  const int64_t channels = op.weight.extent(0);
  const Options options = choose_options(op, target_of(queue));
  const Grid& grid = options.grid;
  const ProductProblem unpadded{.op = "conv",
                                .rows = grid.worlds * grid.frames * grid.height * grid.width,
                                .columns = static_cast<int>(channels),
                                .depth = static_cast<int>(op.weight.element_count() / channels),
                                .half_sums = op.half_sums};
  launch(queue, "conv", conv_kernel, options,
         {{"input", op.input},
          {"second_input", op.second_input},
          {"weight", op.weight.reshape({channels, op.weight.element_count() / channels})},
          {"bias", op.bias ? op.bias.reshape({1, channels}) : Tensor()},
          {"residual", op.residual},
          {"out", op.out}},
         unpadded.summary(/*bytes=*/0));
}

}  // namespace quark::ops
