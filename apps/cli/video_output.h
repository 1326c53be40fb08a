#pragma once

#include <filesystem>
#include <future>
#include <memory>

#include "platform/staging.h"
#include "video_encoders.h"

namespace quark::cli {

/// An .mp4 file, a .y4m file or a folder of PNGs, which appears whole on `publish` or not at all.
class VideoOutput {
 public:
  /// Refuses a path that cannot be written, so make it before the slow work. A folder must be new
  /// or empty, unless `replaces_frames`.
  VideoOutput(std::filesystem::path path, bool replaces_frames);

  void start(const VideoFormat& format);
  /// Returns once the frames before these are written, so the caller can make the next meanwhile.
  void write(Frames frames);
  void close();
  const std::filesystem::path& staged_path() const { return staged_.path(); }
  void publish();

 private:
  using Opener = std::unique_ptr<VideoEncoder> (*)(const std::filesystem::path&,
                                                   const VideoFormat&);
  static Opener choose_encoder(const std::filesystem::path& path, bool replaces_frames);

  // If the run fails these go in reverse: the writing ends before what it wrote is removed.
  std::filesystem::path path_;
  bool replaces_frames_;
  Opener open_;
  platform::StagedPath staged_;
  std::unique_ptr<VideoEncoder> encoder_;
  std::future<void> writing_;
};

}  // namespace quark::cli
