#pragma once

#include <filesystem>
#include <optional>

#include "media/probe.h"
#include "platform/files.h"
#include "quark/core/frames.h"
#include "quark/engine/model.h"

namespace quark::cli {

/// What a world starts from: a picture, or the end of a video clip.
class Opening {
 public:
  /// Throws an `InputError` if the file is neither, so make it before the slow work.
  explicit Opening(const std::filesystem::path& file);

  /// Cropped to the model's size, and for a clip at the model's rate.
  Frames frames_for(const ModelInfo& model) const;

 private:
  struct Clip {
    platform::InputFile file;  // ffmpeg would take a file that is cut short for a shorter clip.
    PictureStream stream;
  };

  std::optional<Frames> picture_;
  std::optional<Clip> clip_;
};

}  // namespace quark::cli
