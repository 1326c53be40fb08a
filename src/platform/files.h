// Reading and writing whole files. Failures are `InputError`s that name the path and the cause.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace quark::platform {

/// Tells one file from another, and a file from what it was before a write.
struct FileStamp {
  uint64_t device = 0;
  uint64_t number = 0;
  uint64_t size = 0;
  int64_t modified = 0;

  auto operator<=>(const FileStamp&) const = default;
};

/// Of a file or folder, through links. Nothing if it is not there.
std::optional<FileStamp> stamp_of(const std::filesystem::path& path);

/// Sets `FileStamp::modified`, if that is allowed.
void set_modified(const std::filesystem::path& path, int64_t modified);

/// Equal for two paths that lead to one file or folder, or will once it is made.
std::string identity_of(const std::filesystem::path& path);

/// A file that is read in pieces, by any thread. It is not mapped: cutting a mapped file short
/// kills its reader.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);

  const std::filesystem::path& path() const { return path_; }
  /// From when it was opened.
  const FileStamp& stamp() const { return stamp_; }
  size_t size() const { return stamp_.size; }

  /// Throws if the file has been written to since it was opened.
  void read(size_t offset, std::span<std::byte> into) const;
  /// Fewer than `count` bytes if the file ends first.
  std::string read(size_t offset, size_t count) const;
  void require_unchanged() const;

 private:
  /// Returns how many bytes came: 0 at the end.
  size_t read_some(size_t offset, std::span<std::byte> into) const;
  FileStamp current_stamp() const;

  std::filesystem::path path_;
  std::shared_ptr<void> handle_;
  FileStamp stamp_;
};

/// False too if that cannot be found out.
bool is_present(const std::filesystem::path& path);

/// The contents of a file or pipe, refused if longer than `max_bytes`.
std::string read_file(const std::filesystem::path& path, size_t max_bytes);

/// Writes `path` whole or not at all, as a `StagedPath` does.
void write_file(const std::filesystem::path& path, std::string_view contents);

/// Removes what it can of a file, or of a folder with its contents.
void remove_tree(const std::filesystem::path& path);

}  // namespace quark::platform
