#pragma once

#include <optional>

#include "io/image.h"
#include "platform/files.h"

namespace quark::cli {

/// Those of a TIFF, AVIF or HEIC file, which many releases of ffmpeg pass over. Nothing for another
/// format. Throws an `InputError` for a file that ffmpeg would misread.
std::optional<io::ImageTags> read_tags(const platform::InputFile& file);

}  // namespace quark::cli
