#include <algorithm>
#include <cmath>
#include <vector>

#include "core/check.h"
#include "io/image.h"

namespace quark::io {
namespace {

/// How one output pixel mixes a run of input pixels along one axis.
struct Taps {
  int first = 0;
  std::vector<float> weights;
};

/// Catmull-Rom, which is 1 at 0 and 0 at other whole numbers: an unscaled picture stays as it is.
double cubic(double distance) {
  const double t = std::abs(distance);
  if (t < 1) return (1.5 * t - 2.5) * t * t + 1;
  return t < 2 ? ((-0.5 * t + 2.5) * t - 4) * t + 2 : 0;
}

/// For `outputs` pixels, each `step` input pixels wide, centred on an axis of `inputs` pixels.
std::vector<Taps> taps_for(int inputs, int outputs, double step) {
  const double margin = std::floor(std::max(inputs - outputs * step, 0.0) / 2);
  const double width = std::max(step, 1.0);  // Widening the filter is what stops aliasing.
  std::vector<Taps> all(outputs);
  for (int i = 0; i < outputs; ++i) {
    const double centre = margin + (i + 0.5) * step - 0.5;
    Taps& taps = all[i];
    taps.first = std::max(static_cast<int>(std::ceil(centre - 2 * width)), 0);
    const int last = std::min(static_cast<int>(centre + 2 * width), inputs - 1);
    float sum = 0;
    for (int at = taps.first; at <= last; ++at) {
      sum += taps.weights.emplace_back(static_cast<float>(cubic((at - centre) / width)));
    }
    for (float& weight : taps.weights) weight /= sum;
  }
  return all;
}

}  // namespace

Frames fit_image(const Frames& image, int height, int width) {
  ensure(image.count == 1 && image.height > 0 && image.width > 0 && height > 0 && width > 0,
         "fitting takes one picture and a size, neither of them empty");
  const double step = std::min(static_cast<double>(image.height) / height,
                               static_cast<double>(image.width) / width);
  const std::vector<Taps> columns = taps_for(image.width, width, step);

  Frames fitted{.count = 1, .height = height, .width = width};
  fitted.rgb.reserve(fitted.bytes_per_frame());
  std::vector<float> line(size_t{3} * image.width);
  for (const Taps& row : taps_for(image.height, height, step)) {
    std::ranges::fill(line, 0.0F);
    const uint8_t* in = &image.rgb[row.first * line.size()];
    for (const float weight : row.weights) {
      for (float& value : line) value += weight * static_cast<float>(*in++);
    }
    for (const Taps& column : columns) {
      for (int c = 0; c < 3; ++c) {
        float value = 0;
        for (size_t i = 0; i < column.weights.size(); ++i) {
          value += column.weights[i] * line[3 * (column.first + i) + c];
        }
        fitted.rgb.push_back(static_cast<uint8_t>(std::clamp(std::lround(value), 0L, 255L)));
      }
    }
  }
  return fitted;
}

}  // namespace quark::io
