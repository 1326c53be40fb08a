#include <array>

#include "lang/kernel.h"
#include "ops/define.h"
#include "ops/pixels/pixels.h"
#include "quark/lang/math.h"

namespace quark::ops {

using namespace lang;

namespace {

constexpr int kColors = 3;

/// The two source positions around an output position.
struct Tap {
  Tap(I32 position, int from, int to) {
    const float ratio = static_cast<float>(from) / static_cast<float>(to);
    const F32 source = max((convert<F32>(position) + 0.5) * ratio - 0.5, 0);
    low = min(convert<I32>(floor(source)), from - 1);
    high = min(low + 1, from - 1);
    fraction = source - convert<F32>(low);
  }

  F32 blend(const std::function<F32(I32)>& at) const {
    return fma(fraction, at(high) - at(low), at(low));
  }

  I32 low;
  I32 high;
  F32 fraction;
};

F32 sample(const Tap& down, const Tap& across, const std::function<F32(I32 y, I32 x)>& at) {
  return across.blend([&](I32 x) { return down.blend([&](I32 y) { return at(y, x); }); });
}

/// An item of a [frames, rows, columns] grid.
struct Place {
  Place(I32 item, const Argument& images)
      : frame(item / (images.extent(1) * images.extent(2))),
        row(item / images.extent(2) % images.extent(1)),
        column(item % images.extent(2)) {}

  I32 frame;
  I32 row;
  I32 column;
};

Pointer start_of(const Argument& images, I32 frame, I32 row, I32 column) {
  return images.input().advanced(frame, images.stride(0)) +
         (row * images.extent(2) + column) * images.extent(3);
}

void pixels_to_cells_kernel(const Arguments& arguments) {
  const Argument pixels = arguments["pixels"];
  const Argument cells = arguments["cells"];
  for_each_item(element_count(cells.shape) / kCellChannels, [&](I32 item) {
    const Place cell(item, cells);
    std::vector<F32> channels(kCellChannels, 0);
    for (int channel = 0; channel < 4 * kColors; ++channel) {
      const Tap down(cell.row * 2 + channel / 2 % 2, pixels.extent(1), 2 * cells.extent(1));
      const Tap across(cell.column * 2 + channel % 2, pixels.extent(2), 2 * cells.extent(2));
      const auto at = [&](I32 y, I32 x) {
        return load_float(start_of(pixels, cell.frame, y, x) + channel / 4);
      };
      channels[channel] = sample(down, across, at) * (1.0 / 255);
    }
    store_floats(cells.output().advanced(item, kCellChannels), channels);
  });
}

void cells_to_pixels_kernel(const Arguments& arguments) {
  const Argument cells = arguments["cells"];
  const Argument pixels = arguments["pixels"];
  for_each_item(element_count(pixels.shape) / kColors, [&](I32 item) {
    const Place pixel(item, pixels);
    const Tap down(pixel.row, 2 * cells.extent(1), pixels.extent(1));
    const Tap across(pixel.column, 2 * cells.extent(2), pixels.extent(2));
    std::vector<F32> colors;
    for (int color = 0; color < kColors; ++color) {
      const auto at = [&](I32 y, I32 x) {
        const Pointer cell = start_of(cells, pixel.frame, y / 2, x / 2);
        return min(max(load_float(cell + (y % 2 * 2 + x % 2 + 4 * color)), 0), 1);
      };
      colors.push_back(sample(down, across, at) * 255);
    }
    store_floats(pixels.output().advanced(item, kColors), colors);
  });
}

Signature signature_of(const PixelsToCells& op) {
  return {.op = "pixels_to_cells",
          .fields = {{"pixels", op.pixels, "u8 contiguous [F, *, *, 3]"},
                     {"cells", op.cells, "out aligned [F, *, *, 16]"}},
          .allows_empty = false};
}

Signature signature_of(const CellsToPixels& op) {
  return {.op = "cells_to_pixels",
          .fields = {{"pixels", op.pixels, "out u8 contiguous [F, *, *, 3]"},
                     {"cells", op.cells, "aligned [F, *, *, 16]"}},
          .allows_empty = false};
}

void launch_kernel(Queue& queue, const PixelsToCells& op) {
  launch(queue, signature_of(op), pixels_to_cells_kernel);
}

void launch_kernel(Queue& queue, const CellsToPixels& op) {
  launch(queue, signature_of(op), cells_to_pixels_kernel);
}

}  // namespace

void run(Queue& queue, const PixelsToCells& op) {
  if (Validator(queue, signature_of(op)).has_work())
    dispatch(queue, op, detail::compute_on_host, launch_kernel);
}

void run(Queue& queue, const CellsToPixels& op) {
  if (Validator(queue, signature_of(op)).has_work())
    dispatch(queue, op, detail::compute_on_host, launch_kernel);
}

void add_pixels_ops(OpList& list) {
  list.add<PixelsToCells>(signature_of);
  list.add<CellsToPixels>(signature_of);
}

}  // namespace quark::ops
