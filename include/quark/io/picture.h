#pragma once

#include <filesystem>

#include "quark/core/frames.h"

namespace quark {

/// One frame to start a world from: a PNG, JPEG or WebP file, turned upright, cropped in the middle
/// to the wanted shape, and resized with antialiasing. Throws an `InputError` that says why not.
Frames read_picture(const std::filesystem::path& path, int height, int width);

}  // namespace quark
