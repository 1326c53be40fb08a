#include <libexif/exif-data.h>

#include <memory>

#include "core/utf8.h"
#include "io/image/codecs.h"
#include "platform/files.h"

namespace quark::io {
namespace {

using namespace std::string_view_literals;

constexpr size_t kMaxFileBytes = size_t{512} << 20;
constexpr std::string_view kLfsPointer = "version https://git-lfs";

using Decoder = StoredImage (*)(std::string_view file, int64_t max_pixels);

bool has_mark(std::string_view file, size_t offset, std::string_view mark) {
  return file.size() >= offset && file.substr(offset).starts_with(mark);
}

Decoder decoder_for(std::string_view file) {
  if (has_mark(file, 0, "\x89PNG")) return decode_png;
  if (has_mark(file, 0, "\xFF\xD8\xFF")) return decode_jpeg;
  return has_mark(file, 0, "RIFF") && has_mark(file, 8, "WEBP") ? decode_webp : nullptr;
}

StoredImage decode_any(std::string_view file, int64_t max_pixels) {
  if (const Decoder decode = decoder_for(file)) return decode(file, max_pixels);
  require(!file.empty(), "it is empty");
  require(!has_mark(file, 0, kLfsPointer), "it is a Git LFS pointer: run 'git lfs pull'");
  require(!has_mark(file, 4, "ftyp"),
          "it is HEIC, AVIF or a video: convert it to PNG, JPEG or WebP");
  fail("it is not a PNG, JPEG or WebP file");
}

/// EXIF's code from 1 to 8 for how the picture is stored. 1 is upright.
int orientation_of(std::string exif) {
  constexpr std::string_view kPrefix = "Exif\0\0"sv;  // JPEG has it; PNG and WebP do not.
  if (!exif.starts_with(kPrefix)) exif.insert(0, kPrefix);
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> data(
      exif_data_new_from_data(reinterpret_cast<const uint8_t*>(exif.data()), exif.size()),
      exif_data_unref);
  const ExifEntry* entry =
      data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 1;
  const int code = exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
  return code >= 1 && code <= 8 ? code : 1;
}

Frames upright_rgb(const StoredImage& stored, int code) {
  const bool transposed = code >= 5;
  const bool columns_reversed = code == 2 || code == 3 || code == 7 || code == 8;
  const bool rows_reversed = code == 3 || code == 4 || code == 6 || code == 7;

  Frames image{.count = 1,
               .height = static_cast<int>(transposed ? stored.width : stored.height),
               .width = static_cast<int>(transposed ? stored.height : stored.width)};
  image.rgb.resize(image.bytes_per_frame());
  uint8_t* out = image.rgb.data();
  for (int64_t y = 0; y < image.height; ++y) {
    for (int64_t x = 0; x < image.width; ++x) {
      int64_t row = transposed ? x : y;
      int64_t column = transposed ? y : x;
      if (rows_reversed) row = stored.height - 1 - row;
      if (columns_reversed) column = stored.width - 1 - column;
      const uint8_t* pixel = &stored.rgba[4 * (row * stored.width + column)];
      for (int c = 0; c < 3; ++c) *out++ = (pixel[c] * pixel[3] + 127) / 255;
    }
  }
  return image;
}

}  // namespace

bool is_foreign_format(std::string_view start) {
  return decoder_for(start) == nullptr && !start.empty() && !start.starts_with(kLfsPointer);
}

Frames decode_image(std::string_view file, std::string_view origin, int64_t max_pixels,
                    const ImageTags* tags) {
  try {
    StoredImage stored = decode_any(file, max_pixels);
    if (tags != nullptr) stored.icc_profile = tags->icc_profile;
    convert_to_srgb(stored);
    return upright_rgb(stored, tags != nullptr ? tags->orientation : orientation_of(stored.exif));
  } catch (const InputError& error) {
    fail("cannot read {}: {}", origin, error.what());
  }
}

Frames read_image(const std::filesystem::path& path) {
  return decode_image(platform::read_file(path, kMaxFileBytes), to_utf8(path));
}

}  // namespace quark::io
