#include <png.h>

#include <cstring>

#include "io/image/codecs.h"

namespace quark::io {
namespace {

class PngDecoder {
 public:
  explicit PngDecoder(std::string_view file) : unread_(file) {
    png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error, on_warning);
    info_ = png_create_info_struct(png_);
    ensure(info_ != nullptr, "libpng cannot start");
    png_set_read_fn(png_, this, on_read);
  }
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }

  StoredImage decode(int64_t max_pixels) {
    StoredImage image;
    if (!completes(exit_, [&] { read(image, max_pixels); }))
      fail("it is a damaged PNG file ({})", cause_);
    return image;
  }

 private:
  void read(StoredImage& image, int64_t max_pixels) {
    png_read_info(png_, info_);
    image.allocate(png_get_image_height(png_, info_), png_get_image_width(png_, info_), max_pixels);
    png_set_expand(png_);
    png_set_scale_16(png_);
    png_set_gray_to_rgb(png_);
    png_set_add_alpha(png_, 0xFF, PNG_FILLER_AFTER);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    for (int pass = 0; pass < passes; ++pass) {
      for (int64_t y = 0; y < image.height; ++y) png_read_row(png_, image.row(y), nullptr);
    }
    png_read_end(png_, info_);

    png_uint_32 size = 0;
    png_bytep exif = nullptr;
    if (png_get_eXIf_1(png_, info_, &size, &exif) != 0) image.exif.assign(exif, exif + size);

    png_charp name = nullptr;
    int compression = 0;
    png_bytep profile = nullptr;
    if (png_get_iCCP(png_, info_, &name, &compression, &profile, &size) != 0)
      image.icc_profile.assign(profile, profile + size);
  }

  static void on_read(png_structp png, png_bytep out, size_t count) {
    std::string_view& unread = static_cast<PngDecoder*>(png_get_io_ptr(png))->unread_;
    if (count > unread.size()) png_error(png, "it is cut short");
    std::memcpy(out, unread.data(), count);
    unread.remove_prefix(count);
  }
  [[noreturn]] static void on_error(png_structp png, const char* message) {
    auto* self = static_cast<PngDecoder*>(png_get_error_ptr(png));
    self->cause_ = message;
    std::longjmp(self->exit_, 1);
  }
  static void on_warning(png_structp, const char*) {}

  std::string_view unread_;
  std::string cause_;
  std::jmp_buf exit_{};
  png_structp png_ = nullptr;
  png_infop info_ = nullptr;
};

}  // namespace

StoredImage decode_png(std::string_view file, int64_t max_pixels) {
  return PngDecoder(file).decode(max_pixels);
}

std::string encode_png(const Frames& frames, int index) {
  png_image png{.version = PNG_IMAGE_VERSION,
                .width = static_cast<png_uint_32>(frames.width),
                .height = static_cast<png_uint_32>(frames.height),
                .format = PNG_FORMAT_RGB,
                .flags = PNG_IMAGE_FLAG_FAST};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
  std::string file(size, '\0');
  const int written = png_image_write_to_memory(&png, file.data(), &size, 0,
                                                frames.frame(index).data(), 0, nullptr);
  ensure(written != 0, "libpng cannot encode a frame: {}", png.message);
  file.resize(size);
  return file;
}

}  // namespace quark::io
