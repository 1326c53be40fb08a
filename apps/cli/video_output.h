#pragma once

#include <filesystem>
#include <future>
#include <memory>

#include "platform/files.h"
#include "video_encoders.h"

namespace quark::cli {

/// An .mp4 file, a .y4m file or a folder of PNGs, which appears whole on `publish` or not at all.
class VideoOutput {
 public:
  /// Refuses a path that cannot be written, so make it before the slow work.
  explicit VideoOutput(std::filesystem::path path);

  void start(const VideoFormat& format);
  /// Returns once the frames before these are written, so the caller can make the next meanwhile.
  void write(Frames frames);
  void close();
  void publish() { staged_.publish(); }

 private:
  using Opener = std::unique_ptr<VideoEncoder> (*)(const std::filesystem::path&,
                                                   const VideoFormat&);
  static Opener choose_encoder(const std::filesystem::path& path);

  // If the run fails these go in reverse: the writing ends before what it wrote is removed.
  std::filesystem::path path_;
  Opener open_;
  platform::StagedPath staged_;
  std::unique_ptr<VideoEncoder> encoder_;
  std::future<void> writing_;
};

}  // namespace quark::cli
