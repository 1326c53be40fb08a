#include "media/opening.h"

#include <system_error>

#include "io/image.h"
#include "media/decode.h"
#include "media/tags.h"

namespace quark::cli {

namespace fs = std::filesystem;

Opening::Opening(const fs::path& file) {
  constexpr size_t kStartBytes = 32;
  // Looking into a pipe would use it up.
  if (std::error_code ignored; fs::is_regular_file(file, ignored)) {
    const platform::InputFile opened(file);
    if (io::is_foreign_format(opened.read(0, kStartBytes))) clip_ = {opened, PictureStream(file)};
  }
  if (!clip_) {
    picture_ = io::read_image(file);
    return;
  }
  // Of a clip too, which shows that ffmpeg can decode it.
  Frames first = decode_picture(clip_->stream, read_tags(clip_->file));
  clip_->file.require_unchanged();
  if (clip_->stream.has_several_pictures()) return;
  picture_ = std::move(first);
  clip_.reset();
}

Frames Opening::frames_for(const ModelInfo& model) const {
  if (picture_) return io::fit_image(*picture_, model.frame_height, model.frame_width);
  Frames frames = decode_clip_end(clip_->stream, model.frame_height, model.frame_width,
                                  model.frames_per_second);
  clip_->file.require_unchanged();
  return frames;
}

}  // namespace quark::cli
