// Still pictures, as `Frames` with a count of one.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "quark/core/frames.h"

namespace quark::io {

/// Above the largest common camera's, and checked before anything is allocated.
inline constexpr int64_t kMaxImagePixels = int64_t{1} << 27;

/// How a picture's pixels are to be shown.
struct ImageTags {
  int orientation = 1;  // EXIF's code, from 1 to 8.
  std::string icc_profile;
};

/// A PNG, JPEG or WebP file, told by its contents, as upright 8-bit sRGB. What is transparent
/// becomes black. An `InputError` names `origin` and the cause. `tags` replace the file's own.
Frames decode_image(std::string_view file, std::string_view origin,
                    int64_t max_pixels = kMaxImagePixels, const ImageTags* tags = nullptr);

/// Whether a file that starts with these 32 bytes is one for another decoder.
bool is_foreign_format(std::string_view start);

Frames read_image(const std::filesystem::path& path);

/// The largest middle part of `image` that has the wanted shape, resized with antialiasing.
Frames fit_image(const Frames& image, int height, int width);

/// One of the frames as a PNG file, compressed for speed.
std::string encode_png(const Frames& frames, int index);
/// Likewise as a JPEG file, of a quality from 1 to 100.
std::string encode_jpeg(const Frames& frames, int index, int quality);

}  // namespace quark::io
