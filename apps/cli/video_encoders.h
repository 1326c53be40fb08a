// The forms that a video can be written in.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "quark/core/frames.h"

namespace quark::cli {

struct VideoFormat {
  int height = 0;
  int width = 0;
  int frames_per_second = 0;
};

/// Throws an `InputError` that gives only the cause, since it writes under a temporary name.
class VideoEncoder {
 public:
  virtual ~VideoEncoder() = default;
  virtual void write(const Frames& frames) = 0;
  virtual void finish() = 0;
};

/// H.264, through the ffmpeg program.
std::unique_ptr<VideoEncoder> open_mp4(const std::filesystem::path& path,
                                       const VideoFormat& format);
/// Uncompressed 4:4:4 YUV.
std::unique_ptr<VideoEncoder> open_y4m(const std::filesystem::path& path,
                                       const VideoFormat& format);
/// 0000000.png, 0000001.png and so on.
std::string frame_file_name(int64_t index);
bool is_frame_file(const std::filesystem::path& path);
/// In order.
std::vector<std::filesystem::path> frame_files_in(const std::filesystem::path& folder);
std::unique_ptr<VideoEncoder> open_png_folder(const std::filesystem::path& path,
                                              const VideoFormat& format);

}  // namespace quark::cli
