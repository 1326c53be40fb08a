// A convolution is a GEMM whose rows of A, one for each place of the window, are patches.
#include <numeric>

#include "kernels/gemm/gemm.h"
#include "ops/conv/conv.h"
#include "ops/define.h"

namespace quark::ops {
namespace {

/// How places are numbered: through the frames of each world in turn, and in each image through
/// upright strips, row by row. Padding makes any run of whole tiles a box for a TMA load.
struct Grid {
  int worlds = 0;
  int frames = 0;
  int height = 0;
  int width = 0;
  int strip_height = height;
  int strip_width = width;
  int window = 0;
  int stride = 1;

  bool operator==(const Grid&) const = default;

  struct Place {
    I32 world;
    I32 frame;
    I32 y;
    I32 x;
  };

  int strips() const { return ceil_div(width, strip_width); }
  int rows() const { return worlds * frames * strips() * strip_height * strip_width; }
  Place place_of(I32 row) const;
};

constexpr int kChannelsPerIteration = kIterationBytes / 2;

Grid::Place Grid::place_of(I32 row) const {
  const I32 strip = row / (strip_height * strip_width);
  const I32 image = strip / strips();
  return {.world = image / frames,
          .frame = image % frames,
          .y = row / strip_width % strip_height,
          .x = strip % strips() * strip_width + row % strip_width};
}

/// Whether images have a pixel there, which may be at negative coordinates.
Bool has_pixel(const Argument& images, const Grid::Place& place) {
  return (place.y >= 0) & (place.y < images.extent(2)) & (place.x >= 0) &
         (place.x < images.extent(3));
}

Pointer pixel_at(const Argument& images, const Pointer& base, const Grid::Place& place) {
  return base.advanced(place.world, images.stride(0))
      .advanced(place.frame, images.stride(1))
      .advanced(place.y * images.extent(3) + place.x, images.extent(4));
}

/// Where a tap of the window lies in the input.
Grid::Place under_tap(const Grid& grid, I32 row, I32 tap) {
  Grid::Place place = grid.place_of(row);
  place.y = place.y * grid.stride + tap / grid.window - grid.window / 2;
  place.x = place.x * grid.stride + tap % grid.window - grid.window / 2;
  return place;
}

MappedTensor mapped(const Argument& images, const Grid& grid, int box_rows) {
  ir::TensorMap map{
      .extents = {images.shape.rbegin(), images.shape.rend()},
      .strides = {images.strides.rbegin(), images.strides.rend()},
      .box = {kChannelsPerIteration, grid.strip_width, box_rows / grid.strip_width, 1, 1}};
  // The stride of an axis with one index is arbitrary, but the map's must be aligned.
  for (size_t axis = 1; axis < map.extents.size(); ++axis) {
    if (map.extents[axis] == 1) map.strides[axis] = map.strides[axis - 1] * map.extents[axis - 1];
  }
  return lang::mapped(images, map);
}

Gather gather_patches(const Arguments& arguments, const Grid& grid) {
  const Argument input = arguments["input"];
  const Argument second = arguments["second_input"];
  const int channels = input.extent(4);
  const int all_channels = second ? 2 * channels : channels;
  return [=](I32 row, I32 column) {
    const I32 tap = column / all_channels;
    const Grid::Place place = under_tap(grid, row, tap);
    const Grid::Place corner{place.world, place.frame, 0, 0};
    Pointer image = pixel_at(input, input.input(), corner);
    if (second) {
      image =
          select(column % all_channels < channels, image, pixel_at(second, second.input(), corner));
    }
    // As unsigned numbers, negative positions are too large as well.
    const Bool is_inside =
        (bitcast<U32>(place.y) < input.extent(2)) & (bitcast<U32>(place.x) < input.extent(3));
    return Chunk{image + ((place.y * input.extent(3) + place.x) * channels + column % channels),
                 is_inside & (row < grid.rows()) & (tap < grid.window * grid.window)};
  };
}

/// A K iteration is 64 channels of one input, under one tap or a whole column of them. TMA's zeros
/// pad both image and channels.
Boxes boxes_of(const Arguments& arguments, const Grid& grid, int box_rows, int taps) {
  std::vector<MappedTensor> maps = {mapped(arguments["input"], grid, box_rows)};
  if (const Argument second = arguments["second_input"])
    maps.push_back(mapped(second, grid, box_rows));
  const int inputs = static_cast<int>(maps.size());
  const int channels = arguments["input"].extent(4);
  const int pieces = ceil_div(channels, kChannelsPerIteration);
  const auto first_channel = [=](I32 iteration) {
    return iteration % pieces * kChannelsPerIteration;
  };

  const auto at = [=](I32 row, I32 iteration, const auto& load) {
    const Grid::Place place = under_tap(grid, row, iteration / (inputs * pieces));
    const std::vector<I32> corner = {first_channel(iteration), place.x, place.y, place.frame,
                                     place.world};
    for (int input = 0; input < inputs; ++input) {
      if_then(iteration / pieces % inputs == input, [&] { load({maps[input], corner}); });
    }
  };
  const auto b_column = [=](I32 iteration, int tap) {
    return (iteration / pieces + tap * grid.window * inputs) * channels + first_channel(iteration);
  };
  return {grid.window * grid.window / taps * inputs * pieces, maps, at, b_column};
}

OperandA patches(const Arguments& arguments, const Grid& grid) {
  return {grid.rows(), [&] { return gather_patches(arguments, grid); },
          [&](int box_rows, int taps) { return boxes_of(arguments, grid, box_rows, taps); }};
}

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
    return pixel_at(images, base, place);
  };
  return {grid.rows(), images.extent(4), start_of,
          [=](I32 row) { return has_pixel(images, move(grid.place_of(row))); }};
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
  gemm(options.plan, patches(arguments, grid), {.matrix = arguments["weight"], .is_constant = true},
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
                      .f16_accum = op.f16_accum,
                      .streams_weights = false,
                      .gathers = true,
                      .has_boxes = op.stride == 1};
  const bool by_boxes = loads_boxes(problem, target);
  int channels = narrow(op.input.extent(4));
  if (by_boxes) {
    grid.strip_width = kStripWidth;
    grid.strip_height = round_up(grid.height, kStripPeriod);
    channels = round_up(channels, kChannelsPerIteration);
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
                             .f16_accum = op.f16_accum};
  launch(queue,
         signature_of(op).with({{"weight", op.weight.reshape({channels, unpadded.k})},
                                {"bias", op.bias ? op.bias.reshape({1, channels}) : Tensor()}}),
         conv_kernel, options, unpadded.summary(/*bytes=*/0));
}

}  // namespace quark::ops
