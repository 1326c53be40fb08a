// A row of output is one GEMM. The input rows under it are gathered into a strip laid out as
// [x][dy][channel], where each window is contiguous and overlaps the next. That copies each input
// `size` times, where a matrix of windows would copy it `size` squared times.
#include <algorithm>
#include <vector>

#include "core/parallel.h"
#include "ops/conv/conv.h"
#include "ops/host/panels.h"

namespace quark::ops::detail {
namespace {

/// Output pixels in a strip: few enough that it stays in cache, and whole tiles of the GEMM.
constexpr int64_t kStripPixels = 96;

struct Position {
  int64_t world;
  int64_t frame;
  int64_t y;
  int64_t x;
};

float* pixel_at(const Tensor& images, const Position& at) {
  return images.data<float>() + at.world * images.stride(0) + at.frame * images.stride(1) +
         (at.y * images.extent(3) + at.x) * images.extent(4);
}

host::Panels pack_weight(const Tensor& weight) {
  const int64_t size = weight.extent(1);
  const int64_t channels = weight.extent(3);
  const int64_t depth = size * size * channels;
  host::Panels panels;
  panels.resize(depth, weight.extent(0));
  parallel_for(size * size, [&](int64_t tap) {
    const int64_t dy = tap / size;
    const int64_t dx = tap % size;
    panels.set_transposed((dx * size + dy) * channels, channels,
                          weight.address() + tap * channels * size_of(weight.dtype()),
                          weight.dtype(), depth);
  });
  return panels;
}

/// Fills one input's channels of `count` pixels along a row of the padded image.
void gather_row(const Tensor& input, const Position& at, int64_t count, host::Rows<float> to) {
  const int64_t width = input.extent(3);
  const int64_t channels = input.extent(4);
  const bool row_inside = at.y >= 0 && at.y < input.extent(2);
  const float* row = row_inside ? pixel_at(input, {at.world, at.frame, at.y, 0}) : nullptr;
  for (int64_t i = 0, x = at.x; i < count; ++i, ++x) {
    if (row_inside && x >= 0 && x < width) {
      std::copy_n(row + x * channels, channels, to[i]);
    } else {
      std::fill_n(to[i], channels, 0.0F);
    }
  }
}

/// The windows of `pixels` outputs from `at` on, valid until this thread's next call.
host::Rows<const float> gather_windows(const Conv& op, const Position& at, int64_t pixels) {
  const int64_t size = op.weight.extent(1);
  const int64_t channels = op.weight.extent(3);
  const int64_t count = (pixels - 1) * op.stride + size;
  thread_local std::vector<float> strip;
  strip.resize(std::max<size_t>(strip.size(), count * size * channels));
  for (int64_t dy = 0; dy < size; ++dy) {
    const Position from = {at.world, at.frame, at.y * op.stride + dy - size / 2,
                           at.x * op.stride - size / 2};
    float* to = &strip[dy * channels];
    gather_row(op.input, from, count, {to, size * channels});
    if (op.second_input) {
      gather_row(op.second_input, from, count, {to + channels / 2, size * channels});
    }
  }
  return {strip.data(), op.stride * size * channels};
}

/// Stores the results of the windows from `at` on.
void spread(const Conv& op, const Position& at, std::span<const float> sums) {
  const int64_t channels = op.out.extent(4);
  const int64_t height = op.out.extent(2);
  const int64_t width = op.out.extent(3);
  const int64_t frames = op.out.extent(1) / op.input.extent(1);
  for (int64_t part = 0; part < 4 * frames; ++part) {
    const int64_t y = 2 * at.y + part / 2 % 2 - 1;
    if (y < 0 || y >= height) continue;
    float* const row = pixel_at(op.out, {at.world, at.frame * frames + part / 4, y, 0});
    int64_t x = 2 * at.x + part % 2 - 1;
    for (int64_t i = part * channels; i < std::ssize(sums); i += 4 * frames * channels, x += 2) {
      if (x >= 0 && x < width) std::copy_n(&sums[i], channels, row + x * channels);
    }
  }
}

}  // namespace

void compute_on_host(const Conv& op) {
  const int64_t frames = op.input.extent(1);
  const int64_t height = window_positions(op, 2);
  const int64_t width = window_positions(op, 3);
  const int64_t channels = op.weight.extent(0);
  const host::Panels weight = pack_weight(op.weight);
  std::vector<float> biases(kStripPixels * channels);
  for (int64_t x = 0; op.bias && x < kStripPixels; ++x) {
    std::copy_n(op.bias.data<float>(), channels, &biases[x * channels]);
  }

  parallel_for(op.out.extent(0) * frames * height, [&](int64_t row) {
    thread_local std::vector<float> sums;
    for (int64_t x = 0; x < width; x += kStripPixels) {
      const Position at = {row / height / frames, row / height % frames, row % height, x};
      const int64_t pixels = std::min(kStripPixels, width - x);
      sums.assign(biases.begin(), biases.begin() + pixels * channels);
      weight.multiply_into({sums.data(), channels}, gather_windows(op, at, pixels), pixels);
      if (op.residual) host::add(sums, pixel_at(op.residual, at));
      host::activate(sums, op.activation);
      if (op.spread) {
        spread(op, at, sums);
      } else {
        std::ranges::copy(sums, pixel_at(op.out, at));
      }
    }
  });
}

}  // namespace quark::ops::detail
