// A convolution is a product whose left rows, one for each output pixel, are gathered patches.
#include "ops/activation_kernel.h"
#include "ops/conv/conv.h"
#include "ops/launch.h"
#include "ops/product/warp_loop.h"

namespace quark::ops {

using namespace lang;

namespace {

struct Options {
  WarpLoop loop;
  int stride;
  bool upsample;
  Activation activation;

  bool operator==(const Options&) const = default;
};

int pixels_per_image(const Argument& images) { return images.extent(2) * images.extent(3); }

/// Images are numbered through the frames of each world in turn.
Pointer image_start(const Argument& images, const Pointer& base, I32 image) {
  const int frames = images.extent(1);
  return base.advanced(image / frames, images.stride(0)).advanced(image % frames, images.stride(1));
}

/// With a row for each pixel.
Matrix as_matrix(const Argument& images, const Pointer& base) {
  const int pixels = pixels_per_image(images);
  const int channels = images.extent(4);
  return {images.extent(0) * images.extent(1) * pixels, channels, [=](I32 row) {
            return image_start(images, base, row / pixels).advanced(row % pixels, channels);
          }};
}

Gather patches(const Arguments& arguments, const Options& options, int rows) {
  const Argument input = arguments["input"];
  const Argument second = arguments["second_input"];
  const Argument out = arguments["out"];
  const int size = arguments["weight"].extent(1);
  const int all_channels = arguments["weight"].extent(3);
  const int channels = input.extent(4);
  const int zoom = options.upsample ? 1 : 0;

  return [=](I32 row, I32 column) {
    const I32 image = row / pixels_per_image(out);
    const I32 pixel = row % pixels_per_image(out);
    const I32 tap = column / all_channels;
    const I32 y = pixel / out.extent(3) * options.stride + tap / size - size / 2;
    const I32 x = pixel % out.extent(3) * options.stride + tap % size - size / 2;
    // As unsigned numbers, negative positions are too large as well.
    const Bool is_inside =
        (bitcast<U32>(y) < input.extent(2) << zoom) & (bitcast<U32>(x) < input.extent(3) << zoom);

    Pointer start = image_start(input, input.input(), image);
    if (second) {
      start = select(column % all_channels < channels, start,
                     image_start(second, second.input(), image));
    }
    const I32 source_pixel = (y >> zoom) * input.extent(3) + (x >> zoom);
    return Chunk{start + (source_pixel * channels + column % channels),
                 is_inside & (row < rows) & (tap < size * size)};
  };
}

void conv_kernel(const Arguments& arguments, const Options& options) {
  const Argument weight = arguments["weight"];
  const Argument bias = arguments["bias"];
  const Argument residual = arguments["residual"];
  const Matrix out = as_matrix(arguments["out"], arguments["out"].output());
  const int depth = weight.extent(1) * weight.extent(2) * weight.extent(3);
  const Matrix weights{out.columns, depth,
                       [&](I32 row) { return weight.input().advanced(row, depth); }};

  const auto prepare = [&](const Window& window) -> Epilogue::Finish {
    std::vector<Tile> addends;
    if (bias)
      addends.push_back(load({out.rows, out.columns, [&](I32) { return bias.input(); }}, window));
    if (residual) addends.push_back(load(as_matrix(residual, residual.input()), window));
    return [&, addends](Tile sum) {
      for (const Tile& addend : addends) sum = sum + addend;
      store(out, activate(sum, options.activation));
    };
  };
  const int columns = std::min(32, options.loop.tile_columns / options.loop.column_warps);
  options.loop.build(patches(arguments, options, out.rows), out.rows, weights, weight.dtype,
                     {columns, residual ? columns * 3 / 4 : columns / 4, prepare});
}

}  // namespace

void detail::launch_kernel(Queue& queue, const Conv& op) {
  const auto channels = static_cast<int>(op.weight.extent(0));
  const ProductProblem problem{"conv", static_cast<int>(op.out.element_count() / channels),
                               channels, static_cast<int>(op.weight.element_count() / channels),
                               16};
  launch(
      queue, "conv", conv_kernel,
      Options{WarpLoop::choose(problem, target_of(queue)), op.stride, op.upsample, op.activation},
      {{"input", op.input},
       {"second_input", op.second_input},
       {"weight", op.weight},
       {"bias", op.bias},
       {"residual", op.residual},
       {"out", op.out}});
}

}  // namespace quark::ops
