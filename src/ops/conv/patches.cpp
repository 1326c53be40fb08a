#include "ops/conv/patches.h"

#include "quark/lang/control.h"

namespace quark::ops::conv {

using namespace kernels;
using namespace lang;

namespace {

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
  return mapped(images, map);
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

}  // namespace

Grid::Place Grid::place_of(I32 row) const {
  const I32 strip = row / (strip_height * strip_width);
  const I32 image = strip / strips();
  return {.world = image / frames,
          .frame = image % frames,
          .y = row / strip_width % strip_height,
          .x = strip % strips() * strip_width + row % strip_width};
}

Bool has_pixel(const Argument& images, const Grid::Place& place) {
  return (place.y >= 0) & (place.y < images.extent(2)) & (place.x >= 0) &
         (place.x < images.extent(3));
}

Pointer pixel_at(const Argument& images, const Pointer& base, const Grid::Place& place) {
  return base.advanced(place.world, images.stride(0))
      .advanced(place.frame, images.stride(1))
      .advanced(place.y * images.extent(3) + place.x, images.extent(4));
}

OperandA patches(const Arguments& arguments, const Grid& grid) {
  return {grid.rows(), [&] { return gather_patches(arguments, grid); },
          [&](int box_rows, int taps) { return boxes_of(arguments, grid, box_rows, taps); }};
}

}  // namespace quark::ops::conv
