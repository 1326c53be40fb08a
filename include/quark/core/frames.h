#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace quark {

/// RGB pictures in host memory, oldest first, laid out as [count, height, width, 3].
struct Frames {
  int count = 0;
  int height = 0;
  int width = 0;
  std::vector<uint8_t> rgb;

  size_t bytes_per_frame() const { return size_t{3} * height * width; }
  std::span<const uint8_t> frame(int index) const {
    return std::span(rgb).subspan(index * bytes_per_frame(), bytes_per_frame());
  }

  bool operator==(const Frames&) const = default;
};

/// One latent frame in host memory, laid out as [channels, height, width].
struct Latent {
  int channels = 0;
  int height = 0;
  int width = 0;
  std::vector<float> values;

  bool operator==(const Latent&) const = default;
};

}  // namespace quark
