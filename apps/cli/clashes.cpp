#include "clashes.h"

#include <optional>
#include <system_error>

#include "core/check.h"
#include "core/utf8.h"
#include "platform/file_system.h"
#include "platform/files.h"
#include "video_encoders.h"

namespace quark::cli {
namespace {

namespace fs = std::filesystem;
using platform::identity_of;

/// The identity of its folder, if it is named as a frame is.
std::optional<std::string> folder_of_frame(const fs::path& path) {
  std::error_code ignored;
  const fs::path resolved = platform::resolve(path, ignored);
  return is_frame_file(resolved) ? std::optional(identity_of(resolved.parent_path()))
                                 : std::nullopt;
}

const std::string* find(const std::map<std::string, std::string>& map, const std::string& key) {
  const auto found = map.find(key);
  return found == map.end() ? nullptr : &found->second;
}

}  // namespace

const std::string* ClashCheck::writer_of(const fs::path& path) const {
  if (const std::string* writer = find(writers_, identity_of(path))) return writer;
  const std::optional<std::string> folder = folder_of_frame(path);
  return folder ? find(writers_, *folder) : nullptr;
}

void ClashCheck::writes(const fs::path& path, const std::string& who) {
  const std::string identity = identity_of(path);
  for (const std::string* other : {writer_of(path), find(frame_writers_, identity)}) {
    if (other != nullptr)
      fail("{}: {} writes {} too: one file is named for two outputs", who, *other, to_utf8(path));
  }
  writers_[identity] = who;
  if (const std::optional<std::string> folder = folder_of_frame(path))
    frame_writers_[*folder] = who;
}

void ClashCheck::reads(const fs::path& path, const std::string& who) const {
  if (const std::string* writer = writer_of(path))
    fail("{} reads {}, which {} writes: name another output", who, to_utf8(path), *writer);
}

}  // namespace quark::cli
