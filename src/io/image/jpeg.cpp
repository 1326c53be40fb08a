// clang-format off: each of these needs the one before.
#include <cstdio>
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "io/image/codecs.h"

namespace quark::io {
namespace {

constexpr int kExifMarker = JPEG_APP0 + 1;

/// In place. Photoshop, which marks its files, stores the inks inverted.
void cmyk_to_rgba(std::vector<uint8_t>& pixels, bool inverted) {
  const auto light = [&](int stored) { return inverted ? stored : 255 - stored; };
  for (size_t i = 0; i < pixels.size(); i += 4) {
    for (size_t c = i; c < i + 3; ++c) {
      pixels[c] = (light(pixels[c]) * light(pixels[i + 3]) + 127) / 255;
    }
    pixels[i + 3] = 255;
  }
}

class JpegDecoder {
 public:
  JpegDecoder() {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = on_error;
    errors_.emit_message = on_message;
  }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;
  ~JpegDecoder() { jpeg_destroy_decompress(&jpeg_); }

  StoredImage decode(std::string_view file) {
    StoredImage image;
    if (!completes(exit_, [&] { read(file, image); })) {
      fail("it is a damaged or unusual JPEG file ({})", cause_);
    }
    return image;
  }

 private:
  void read(std::string_view file, StoredImage& image) {
    jpeg_create_decompress(&jpeg_);
    jpeg_mem_src(&jpeg_, reinterpret_cast<const uint8_t*>(file.data()), file.size());
    jpeg_save_markers(&jpeg_, kExifMarker, 0xFFFF);
    jpeg_read_header(&jpeg_, TRUE);
    for (auto* marker = jpeg_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (data.starts_with("Exif") && image.exif.empty()) image.exif = data;
    }
    image.allocate(jpeg_.image_height, jpeg_.image_width);

    const bool is_cmyk = jpeg_.out_color_space == JCS_CMYK;
    if (!is_cmyk) jpeg_.out_color_space = JCS_EXT_RGBA;
    jpeg_start_decompress(&jpeg_);
    while (jpeg_.output_scanline < jpeg_.output_height) {
      uint8_t* row = image.row(jpeg_.output_scanline);
      jpeg_read_scanlines(&jpeg_, &row, 1);
    }
    if (is_cmyk) cmyk_to_rgba(image.rgba, jpeg_.saw_Adobe_marker != 0);
  }

  [[noreturn]] static void on_error(j_common_ptr jpeg) {
    auto* self = static_cast<JpegDecoder*>(jpeg->client_data);
    jpeg->err->format_message(jpeg, self->cause_);
    std::longjmp(self->exit_, 1);
  }
  /// libjpeg only warns of missing data, and paints the rest of the picture grey.
  static void on_message(j_common_ptr jpeg, int /*level*/) {
    const int code = jpeg->err->msg_code;
    if (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER) on_error(jpeg);
  }

  jpeg_decompress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  std::jmp_buf exit_{};
  char cause_[JMSG_LENGTH_MAX]{};
};

}  // namespace

StoredImage decode_jpeg(std::string_view file) { return JpegDecoder().decode(file); }

}  // namespace quark::io
