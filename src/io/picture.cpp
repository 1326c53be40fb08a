#include "quark/io/picture.h"

#include "core/check.h"
#include "io/image.h"

namespace quark {

Frames read_picture(const std::filesystem::path& path, int height, int width) {
  require(height > 0 && width > 0 && int64_t{height} * width <= io::kMaxImagePixels,
          "a picture cannot have the height {} and the width {}", height, width);
  return io::fit_image(io::read_image(path), height, width);
}

}  // namespace quark
