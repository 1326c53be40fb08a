// The parts of files.h that standard C++ can express.
#include "platform/files.h"

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <system_error>
#include <vector>

#include "core/check.h"
#include "core/utf8.h"
#include "platform/file_system.h"
#include "platform/staging.h"

namespace quark::platform {

namespace fs = std::filesystem;

std::string identity_of(const fs::path& path) {
  std::error_code error;
  const fs::path resolved = resolve(path, error);
  std::string rest;
  for (fs::path known = error ? path : resolved;; known = known.parent_path()) {
    // Some network drives number no files.
    if (const std::optional<FileStamp> stamp = stamp_of(known); stamp && stamp->number != 0)
      return fmt::format("{}:{}{}", stamp->device, stamp->number, rest);
    if (!known.has_relative_path()) return to_utf8(known) + rest;
    const std::string name = to_utf8(known.filename());
    rest.insert(0, "/" + (kIgnoresCase ? lower_case(name) : name));
  }
}

void InputFile::read(size_t offset, std::span<std::byte> into) const {
  while (!into.empty()) {
    const size_t count = read_some(offset, into);
    require(count > 0, "cannot read {}: it was cut short while it was being read", to_utf8(path_));
    offset += count;
    into = into.subspan(count);
  }
  require_unchanged();
}

std::string InputFile::read(size_t offset, size_t count) const {
  std::string bytes(std::min(count, size() - std::min(offset, size())), '\0');
  read(offset, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

void InputFile::require_unchanged() const {
  const FileStamp now = current_stamp();
  require(now.size == stamp_.size && now.modified == stamp_.modified,
          "cannot read {}: it changed while it was being read", to_utf8(path_));
}

bool is_present(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

std::string read_file(const fs::path& path, size_t max_bytes) {
  const auto check_size = [&](size_t bytes) {
    require(bytes <= max_bytes, "cannot read {}: it is larger than the limit of {} bytes",
            to_utf8(path), max_bytes);
  };
  if (std::error_code ignored; !fs::is_other(path, ignored)) {
    const InputFile file(path);
    check_size(file.size());
    return file.read(0, file.size());
  }
  std::ifstream pipe(path, std::ios::binary);
  std::string contents;
  std::vector<char> chunk(size_t{1} << 16);
  while (pipe) {
    pipe.read(chunk.data(), std::ssize(chunk));
    contents.append(chunk.data(), pipe.gcount());
    check_size(contents.size());
  }
  if (!pipe.eof()) {
    const std::string cause = std::generic_category().message(errno);
    fail("cannot read {}: {}", to_utf8(path), cause);
  }
  return contents;
}

void write_file(const fs::path& path, std::string_view contents) {
  StagedPath staged(path);
  std::ofstream file(staged.path(), std::ios::binary);
  file.write(contents.data(), std::ssize(contents));
  file.close();
  if (!file) {
    const std::string cause = std::generic_category().message(errno);
    fail("cannot write {}: {}", to_utf8(path), cause);
  }
  staged.publish();
}

void remove_tree(const fs::path& path) {
  std::error_code ignored;
  if (fs::is_directory(fs::symlink_status(path, ignored))) {
    for (const fs::path& entry : list_folder(path, ignored)) remove_tree(entry);
  }
  fs::remove(path, ignored);
}

}  // namespace quark::platform
