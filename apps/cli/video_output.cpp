#include "video_output.h"

#include <string>
#include <system_error>
#include <utility>

#include "core/check.h"
#include "core/utf8.h"
#include "platform/process.h"

namespace quark::cli {
namespace {

namespace fs = std::filesystem;

/// Adds the path to an encoder's error.
template <class Work>
void writing(const fs::path& path, const Work& work) {
  try {
    work();
  } catch (const InputError& error) {
    fail("cannot write {}: {}", to_utf8(path), error.what());
  }
}

}  // namespace

VideoOutput::Opener VideoOutput::choose_encoder(const fs::path& path, bool replaces_frames) {
  const auto insist = [&](bool holds, std::string_view cause) {
    require(holds, "cannot write {}: {}", to_utf8(path), cause);
  };
  const std::string extension = lower_case(to_utf8(path.extension()));
  std::error_code ignored;
  const bool is_folder = fs::is_directory(path, ignored);

  if (extension == ".mp4" || extension == ".y4m") {
    insist(!is_folder, "it is a folder");
    if (extension == ".y4m") return open_y4m;
    insist(platform::find_program("ffmpeg").has_value(),
           "ffmpeg is not in PATH: install it, or write a .y4m file or a folder");
    return open_mp4;
  }
  insist(is_folder || extension.empty(),
         "the output must be an .mp4 file, a .y4m file or a folder (end a folder's name with /)");
  // Frames left from a longer run would pass for part of this one.
  insist(
      is_folder ? replaces_frames || platform::is_empty_folder(path) : !fs::exists(path, ignored),
      "it exists already: name a new or empty folder");
  return open_png_folder;
}

VideoOutput::VideoOutput(fs::path path, bool replaces_frames)
    : path_(std::move(path)),
      replaces_frames_(replaces_frames),
      open_(choose_encoder(path_, replaces_frames)),
      staged_(path_) {}

void VideoOutput::start(const VideoFormat& format) {
  writing(path_, [&] { encoder_ = open_(staged_.path(), format); });
}

void VideoOutput::write(Frames frames) {
  if (writing_.valid()) writing_.get();
  writing_ = std::async(std::launch::async, [this, frames = std::move(frames)] {
    writing(path_, [&] { encoder_->write(frames); });
  });
}

void VideoOutput::close() {
  if (writing_.valid()) writing_.get();
  writing(path_, [&] { encoder_->finish(); });
}

void VideoOutput::publish() {
  // The first goes first and comes last, so the folder has it only while it is whole.
  for (const fs::path& old : frame_files_in(path_)) {
    require(replaces_frames_, "cannot write {}: frames have appeared in it meanwhile",
            to_utf8(path_));
    std::error_code error;
    fs::remove(old, error);
    require(!error, "cannot replace {}: {}", to_utf8(old), error.message());
  }
  staged_.publish();
}

}  // namespace quark::cli
