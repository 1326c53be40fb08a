// Resizing is separable: two source rows are blended into a line, and the line is then sampled.
#include <algorithm>
#include <bit>
#include <vector>

#include "core/parallel.h"
#include "ops/host/rows.h"
#include "ops/pixels/pixels.h"

namespace quark::ops::detail {
namespace {

constexpr int kColors = 3;

/// The two source positions around an output position.
struct Tap {
  int64_t low;
  int64_t high;
  float fraction;

  float blend(float at_low, float at_high) const { return at_low + fraction * (at_high - at_low); }

  /// From a line of interleaved colours.
  float sample(const float* line, int color) const {
    return blend(line[low * kColors + color], line[high * kColors + color]);
  }
};

std::vector<Tap> make_taps(int64_t from, int64_t to) {
  const float ratio = static_cast<float>(from) / static_cast<float>(to);
  std::vector<Tap> taps;
  for (int64_t i = 0; i < to; ++i) {
    const float position = std::max(0.0F, ratio * (static_cast<float>(i) + 0.5F) - 0.5F);
    const int64_t low = std::min(static_cast<int64_t>(position), from - 1);
    taps.push_back({low, std::min(low + 1, from - 1), position - static_cast<float>(low)});
  }
  return taps;
}

/// Within a row of cells.
int64_t cell_offset(int64_t y, int64_t x, int color) {
  return (x >> 1) * kCellChannels + int64_t{4} * color + 2 * (y & 1) + (x & 1);
}

/// NaN becomes 0.
float clamp_to_unit(float value) { return std::min(std::max(0.0F, value), 1.0F); }

/// Floats from 2^23 on are whole, so the addition rounds to nearest, ties to even.
uint8_t to_byte(float unit) {
  return static_cast<uint8_t>(std::bit_cast<uint32_t>(unit * 255 + 0x1p23F));
}

}  // namespace

void compute_on_host(const PixelsToCells& op) {
  const int64_t rows = op.cells.extent(1);
  const int64_t width = 2 * op.cells.extent(2);
  const int64_t line_size = op.pixels.extent(2) * kColors;
  const std::vector<Tap> down = make_taps(op.pixels.extent(1), 2 * rows);
  const std::vector<Tap> across = make_taps(op.pixels.extent(2), width);

  parallel_for(op.cells.extent(0) * rows, [&](int64_t index) {
    const int64_t frame = index / rows;
    const int64_t row = index % rows;
    const uint8_t* image = op.pixels.data<uint8_t>() + frame * op.pixels.stride(0);
    std::vector<float> line(line_size);
    std::vector<float> cells(width / 2 * kCellChannels);
    for (const int64_t y : {2 * row, 2 * row + 1}) {
      const Tap tap = down[y];
      for (int64_t i = 0; i < line_size; ++i) {
        line[i] = tap.blend(image[tap.low * line_size + i], image[tap.high * line_size + i]) / 255;
      }
      for (int64_t x = 0; x < width; ++x) {
        for (int color = 0; color < kColors; ++color) {
          cells[cell_offset(y, x, color)] = across[x].sample(line.data(), color);
        }
      }
    }
    host::store(cells, op.cells, frame, row * std::ssize(cells));
  });
}

void compute_on_host(const CellsToPixels& op) {
  const int64_t height = op.pixels.extent(1);
  const int64_t source_width = 2 * op.cells.extent(2);
  const int64_t row_size = op.cells.extent(2) * kCellChannels;
  const std::vector<Tap> down = make_taps(2 * op.cells.extent(1), height);
  const std::vector<Tap> across = make_taps(source_width, op.pixels.extent(2));

  parallel_for(op.pixels.extent(0) * height, [&](int64_t index) {
    const Tap tap = down[index % height];
    std::vector<float> upper(row_size);
    std::vector<float> lower(row_size);
    host::load(upper, op.cells, index / height, tap.low / 2 * row_size);
    host::load(lower, op.cells, index / height, tap.high / 2 * row_size);

    std::vector<float> line(source_width * kColors);
    for (int64_t x = 0; x < source_width; ++x) {
      for (int color = 0; color < kColors; ++color) {
        line[x * kColors + color] =
            tap.blend(clamp_to_unit(upper[cell_offset(tap.low, x, color)]),
                      clamp_to_unit(lower[cell_offset(tap.high, x, color)]));
      }
    }
    uint8_t* out = op.pixels.data<uint8_t>() + index * std::ssize(across) * kColors;
    for (const Tap column : across) {
      for (int color = 0; color < kColors; ++color)
        *out++ = to_byte(column.sample(line.data(), color));
    }
  });
}

}  // namespace quark::ops::detail
