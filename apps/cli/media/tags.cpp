#include "media/tags.h"

#include <algorithm>
#include <array>
#include <string>
#include <string_view>

#include "core/check.h"
#include "core/utf8.h"

namespace quark::cli {
namespace {

using namespace std::string_view_literals;

constexpr size_t kMostBytes = size_t{4} << 20;  // Of a profile, or of the boxes before the pixels.

size_t number_of(std::string bytes, bool is_little_endian = false) {
  if (is_little_endian) std::ranges::reverse(bytes);
  size_t number = 0;
  for (const unsigned char byte : bytes) number = number << 8 | byte;
  return number;
}

io::ImageTags tiff_tags(const platform::InputFile& file, bool is_little_endian) {
  enum Tag : uint16_t { kCompression = 259, kOrientation = 274, kIccProfile = 34675 };
  constexpr size_t kEntryBytes = 12;
  const auto number = [&](size_t offset, size_t bytes) {
    return number_of(file.read(offset, bytes), is_little_endian);
  };
  io::ImageTags tags;
  const size_t directory = number(4, 4);
  for (size_t index = 0; index < number(directory, 2); ++index) {
    const size_t entry = directory + 2 + index * kEntryBytes;
    const size_t tag = number(entry, 2);
    const size_t value = number(entry + 8, 2);
    // ffmpeg gives a blank picture, and no error.
    require(tag != kCompression || (value != 6 && value != 7),
            "cannot read {}: it is a TIFF with JPEG compression: convert it to PNG, JPEG or WebP",
            to_utf8(file.path()));
    if (tag == kOrientation && value >= 1 && value <= 8) tags.orientation = static_cast<int>(value);
    if (tag == kIccProfile)
      tags.icc_profile =
          file.read(number(entry + 8, 4), std::min(number(entry + 4, 4), kMostBytes));
  }
  return tags;
}

/// The contents of the first box of a type, among boxes that each start with their size and type.
std::optional<std::string_view> find_box(std::string_view boxes, std::string_view type,
                                         std::string_view start = "") {
  while (boxes.size() >= 8) {
    const size_t size = number_of(std::string(boxes.substr(0, 4)));
    if (size < 8 || size > boxes.size()) break;
    const std::string_view contents = boxes.substr(8, size - 8);
    if (boxes.substr(4, 4) == type && contents.starts_with(start))
      return contents.substr(start.size());
    boxes.remove_prefix(size);
  }
  return std::nullopt;
}

std::optional<io::ImageTags> heif_tags(std::string_view start) {
  const std::string_view meta = find_box(start, "meta", "\0\0\0\0"sv).value_or("");
  const std::optional<std::string_view> properties =
      find_box(find_box(meta, "iprp").value_or(""), "ipco");
  if (!properties) return std::nullopt;
  const auto byte = [&](std::string_view type) {
    return number_of(std::string(find_box(*properties, type).value_or("").substr(0, 1)));
  };
  // EXIF's codes for quarter turns to the left, and for those followed by swapping top and bottom.
  constexpr std::array kTurned = {1, 8, 3, 6};
  constexpr std::array kMirrored = {4, 5, 2, 7};
  return io::ImageTags{.orientation = find_box(*properties, "imir")
                                          ? kMirrored[(byte("irot") + 2 * byte("imir")) % 4]
                                          : kTurned[byte("irot") % 4],
                       .icc_profile = std::string(
                           find_box(*properties, "colr", "prof")
                               .value_or(find_box(*properties, "colr", "rICC").value_or("")))};
}

}  // namespace

std::optional<io::ImageTags> read_tags(const platform::InputFile& file) {
  const std::string mark = file.read(0, 8);
  if (mark.starts_with("II*\0"sv) || mark.starts_with("MM\0*"sv))
    return tiff_tags(file, mark.front() == 'I');
  return mark.ends_with("ftyp") ? heif_tags(file.read(0, kMostBytes)) : std::nullopt;
}

}  // namespace quark::cli
