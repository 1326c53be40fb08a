// clang-format off: each of these needs the one before.
#include <cstdio>
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include <cstdlib>

#include "io/image/codecs.h"

namespace quark::io {
namespace {

constexpr int kExifMarker = JPEG_APP0 + 1;
constexpr int kProfileMarker = JPEG_APP0 + 2;
constexpr int kMaxScans = 100;  // Encoders write about ten.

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
  ~JpegDecoder() {
    jpeg_destroy_decompress(&jpeg_);
    std::free(profile_);
  }

  StoredImage decode(std::string_view file, int64_t max_pixels) {
    StoredImage image;
    if (!completes(exit_, [&] { read(file, image, max_pixels); })) {
      fail("it is a damaged or unusual JPEG file ({})", cause_);
    }
    return image;
  }

 private:
  void read(std::string_view file, StoredImage& image, int64_t max_pixels) {
    jpeg_create_decompress(&jpeg_);
    jpeg_mem_src(&jpeg_, reinterpret_cast<const uint8_t*>(file.data()), file.size());
    jpeg_save_markers(&jpeg_, kExifMarker, 0xFFFF);
    jpeg_save_markers(&jpeg_, kProfileMarker, 0xFFFF);
    jpeg_read_header(&jpeg_, TRUE);
    for (auto* marker = jpeg_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (data.starts_with("Exif") && image.exif.empty()) image.exif = data;
    }
    unsigned size = 0;
    if (jpeg_read_icc_profile(&jpeg_, &profile_, &size))
      image.icc_profile.assign(profile_, profile_ + size);
    image.allocate(jpeg_.image_height, jpeg_.image_width, max_pixels);

    image.is_cmyk = jpeg_.out_color_space == JCS_CMYK;
    if (!image.is_cmyk) jpeg_.out_color_space = JCS_EXT_RGBA;
    progress_.progress_monitor = on_progress;
    jpeg_.progress = &progress_;
    jpeg_start_decompress(&jpeg_);
    while (jpeg_.output_scanline < jpeg_.output_height) {
      uint8_t* row = image.row(jpeg_.output_scanline);
      jpeg_read_scanlines(&jpeg_, &row, 1);
    }
    // Photoshop, which marks its files, stores the inks inverted already.
    if (image.is_cmyk && jpeg_.saw_Adobe_marker == 0) {
      for (uint8_t& ink : image.rgba) ink = 255 - ink;
    }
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

  /// Each scan of a progressive file walks the whole picture, and takes only a few bytes to ask
  /// for.
  static void on_progress(j_common_ptr jpeg) {
    auto* self = static_cast<JpegDecoder*>(jpeg->client_data);
    if (self->jpeg_.input_scan_number <= kMaxScans) return;
    std::snprintf(self->cause_, sizeof self->cause_, "it has over %d scans", kMaxScans);
    std::longjmp(self->exit_, 1);
  }

  jpeg_decompress_struct jpeg_{};
  JOCTET* profile_ = nullptr;
  jpeg_progress_mgr progress_{};
  jpeg_error_mgr errors_{};
  std::jmp_buf exit_{};
  char cause_[JMSG_LENGTH_MAX]{};
};

class JpegEncoder {
 public:
  JpegEncoder() {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = [](j_common_ptr jpeg) {
      std::longjmp(static_cast<JpegEncoder*>(jpeg->client_data)->exit_, 1);
    };
  }
  JpegEncoder(const JpegEncoder&) = delete;
  JpegEncoder& operator=(const JpegEncoder&) = delete;
  ~JpegEncoder() {
    jpeg_destroy_compress(&jpeg_);
    std::free(file_);
  }

  std::string encode(const Frames& frames, int index, int quality) {
    if (!completes(exit_, [&] { write(frames, index, quality); })) {
      // It may have moved to a larger buffer, and freed this one.
      file_ = nullptr;
      fail<Error>("libjpeg cannot encode a frame of {} x {}", frames.width, frames.height);
    }
    return {file_, file_ + size_};
  }

 private:
  void write(const Frames& frames, int index, int quality) {
    jpeg_create_compress(&jpeg_);
    jpeg_mem_dest(&jpeg_, &file_, &size_);
    jpeg_.image_height = frames.height;
    jpeg_.image_width = frames.width;
    jpeg_.input_components = 3;
    jpeg_.in_color_space = JCS_RGB;
    jpeg_set_defaults(&jpeg_);
    jpeg_set_quality(&jpeg_, quality, TRUE);
    jpeg_start_compress(&jpeg_, TRUE);
    while (jpeg_.next_scanline < jpeg_.image_height) {
      auto* row = const_cast<uint8_t*>(
          &frames.frame(index)[size_t{3} * frames.width * jpeg_.next_scanline]);
      jpeg_write_scanlines(&jpeg_, &row, 1);
    }
    jpeg_finish_compress(&jpeg_);
  }

  jpeg_compress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  std::jmp_buf exit_{};
  unsigned char* file_ = nullptr;
  unsigned long size_ = 0;
};

}  // namespace

StoredImage decode_jpeg(std::string_view file, int64_t max_pixels) {
  return JpegDecoder().decode(file, max_pixels);
}

std::string encode_jpeg(const Frames& frames, int index, int quality) {
  return JpegEncoder().encode(frames, index, quality);
}

}  // namespace quark::io
