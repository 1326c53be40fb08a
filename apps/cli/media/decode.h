// Pictures and clips through ffmpeg, in sRGB.
#pragma once

#include <optional>

#include "io/image.h"
#include "media/probe.h"
#include "quark/core/frames.h"
#include "quark/engine/model.h"

namespace quark::cli {

/// As far back as most layers of the published models see.
inline constexpr int kMostClipFrames = 16 * kFramesPerStep;

/// The first picture, at its own size.
Frames decode_picture(const PictureStream& stream, const std::optional<io::ImageTags>& tags);

/// The last frames at this rate, cropped in the middle: whole steps of them, or else one.
Frames decode_clip_end(const PictureStream& stream, int height, int width, int frames_per_second);

}  // namespace quark::cli
