#include "video_encoders.h"

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <string>
#include <system_error>
#include <utility>

#include "core/check.h"
#include "core/utf8.h"
#include "io/image.h"
#include "platform/file_system.h"
#include "platform/process.h"

namespace quark::cli {
namespace {

namespace fs = std::filesystem;

void require_written(const std::ofstream& file) {
  if (!file) fail("{}", std::generic_category().message(errno));
}

class Mp4Encoder : public VideoEncoder {
 public:
  Mp4Encoder(const fs::path& path, const VideoFormat& format) : ffmpeg_(command(path, format)) {}

  void write(const Frames& frames) override {
    if (ffmpeg_.write(std::as_bytes(std::span(frames.rgb)))) return;
    finish();
    fail("ffmpeg stopped before the last frame");
  }

  void finish() override {
    const platform::Process::Result result = ffmpeg_.wait();
    // Some versions report a full disk and still exit with 0. Only errors are logged.
    require(result.status == 0 && result.errors.empty(), "ffmpeg failed with status {}: {}",
            result.status, result.errors.substr(0, result.errors.find_first_of("\r\n")));
  }

 private:
  static std::vector<std::string> command(const fs::path& path, const VideoFormat& format) {
    // clang-format off
    return {"ffmpeg", "-loglevel", "error",
            "-f", "rawvideo", "-pixel_format", "rgb24",
            "-video_size", fmt::format("{}x{}", format.width, format.height),
            "-framerate", std::to_string(format.frames_per_second), "-i", "pipe:0",
            // Players guess at the colours unless they are told.
            "-vf", "scale=out_color_matrix=bt709:flags=accurate_rnd", "-pix_fmt", "yuv420p",
            "-colorspace", "bt709", "-color_primaries", "bt709", "-color_trc", "iec61966-2-1",
            "-codec:v", "libx264", "-preset", "veryfast", "-crf", "18",
            "-movflags", "+faststart", "-f", "mp4", "file:" + to_utf8(path)};
    // clang-format on
  }

  platform::Process ffmpeg_;
};

class Y4mEncoder : public VideoEncoder {
 public:
  Y4mEncoder(const fs::path& path, const VideoFormat& format) : file_(path, std::ios::binary) {
    file_ << fmt::format("YUV4MPEG2 W{} H{} F{}:1 Ip A1:1 C444 XCOLORRANGE=LIMITED\n", format.width,
                         format.height, format.frames_per_second);
    require_written(file_);
  }

  void write(const Frames& frames) override {
    for (int index = 0; index < frames.count; ++index) {
      file_ << "FRAME\n" << to_planes(frames.frame(index));
      require_written(file_);
    }
  }

  void finish() override {
    file_.close();
    require_written(file_);
  }

 private:
  /// By BT.601, which readers assume since the format cannot name a matrix.
  static std::string to_planes(std::span<const uint8_t> rgb) {
    constexpr int kMatrix[3][4] = {// In 65536ths, with each plane's offset last.
                                   {16829, 33039, 6416, 16},
                                   {-9714, -19070, 28784, 128},
                                   {28784, -24103, -4681, 128}};
    std::string planes(rgb.size(), '\0');
    char* out = planes.data();
    for (const auto& [red, green, blue, offset] : kMatrix) {
      for (size_t i = 0; i < rgb.size(); i += 3) {
        const int sum = red * rgb[i] + green * rgb[i + 1] + blue * rgb[i + 2];
        *out++ = static_cast<char>(offset + ((sum + 32768) >> 16));
      }
    }
    return planes;
  }

  std::ofstream file_;
};

class PngEncoder : public VideoEncoder {
 public:
  explicit PngEncoder(fs::path folder) : folder_(std::move(folder)) {
    std::error_code error;
    fs::create_directory(folder_, error);
    require(!error, "{}", error.message());
  }

  void write(const Frames& frames) override {
    for (int index = 0; index < frames.count; ++index) {
      const std::string png = io::encode_png(frames, index);
      std::ofstream file(folder_ / frame_file_name(written_++), std::ios::binary);
      file << png << std::flush;
      require_written(file);
    }
  }

  void finish() override {}

 private:
  fs::path folder_;
  int written_ = 0;
};

}  // namespace

std::unique_ptr<VideoEncoder> open_mp4(const fs::path& path, const VideoFormat& format) {
  return std::make_unique<Mp4Encoder>(path, format);
}

std::unique_ptr<VideoEncoder> open_y4m(const fs::path& path, const VideoFormat& format) {
  return std::make_unique<Y4mEncoder>(path, format);
}

std::string frame_file_name(int64_t index) { return fmt::format("{:07}.png", index); }

bool is_frame_file(const fs::path& path) {
  const std::string name = to_utf8(path.filename());
  const std::string first = frame_file_name(0);
  return name.size() == first.size() && name.ends_with(".png") &&
         name.find_first_not_of("0123456789") == first.find('.');
}

std::vector<fs::path> frame_files_in(const fs::path& folder) {
  std::error_code ignored;
  std::vector<fs::path> files = platform::list_folder(folder, ignored);
  std::erase_if(files, [](const fs::path& file) { return !is_frame_file(file); });
  std::ranges::sort(files);
  return files;
}

std::unique_ptr<VideoEncoder> open_png_folder(const fs::path& path, const VideoFormat& /*format*/) {
  return std::make_unique<PngEncoder>(path);
}

}  // namespace quark::cli
