// The decoders behind io/image.h. Each throws an `InputError` that gives only the cause.
#pragma once

#include <csetjmp>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/check.h"
#include "io/image.h"

namespace quark::io {

/// A picture the way its file stores it.
struct StoredImage {
  int64_t height = 0;
  int64_t width = 0;
  std::vector<uint8_t> rgba;
  bool is_cmyk = false;  // If so, `rgba` has the four inks, with 255 for none.
  std::string exif;
  std::string icc_profile;

  void allocate(int64_t rows, int64_t columns, int64_t max_pixels) {
    require(rows * columns <= max_pixels,
            "it is {} x {} pixels, and the limit is {} million: scale it down", columns, rows,
            max_pixels / 1'000'000);
    height = rows;
    width = columns;
    rgba.resize(4 * height * width);
  }
  uint8_t* row(int64_t index) { return rgba.data() + 4 * width * index; }
};

StoredImage decode_png(std::string_view file, int64_t max_pixels);
StoredImage decode_jpeg(std::string_view file, int64_t max_pixels);
StoredImage decode_webp(std::string_view file, int64_t max_pixels);

/// Makes the pixels sRGB. Like browsers, it passes over a profile that is damaged or does not fit.
void convert_to_srgb(StoredImage& image);

/// libpng and libjpeg leave by `longjmp` when they fail. False if `work` did so: it may then own
/// nothing that needs a destructor.
template <class Work>
bool completes(std::jmp_buf& exit, const Work& work) {
  if (setjmp(exit) != 0) return false;
  work();
  return true;
}

}  // namespace quark::io
