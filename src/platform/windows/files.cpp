#include "platform/files.h"

#include <algorithm>
#include <utility>

#include "core/check.h"
#include "core/utf8.h"
#include "platform/windows/win32.h"

namespace quark::platform {
namespace {

namespace fs = std::filesystem;

void check_read(bool succeeded, const fs::path& path) {
  const std::error_code error = win32::last_error();
  if (!succeeded) fail("cannot read {}: {}", to_utf8(path), error.message());
}

const win32::Handle& handle_of(const std::shared_ptr<void>& handle) {
  return *static_cast<const win32::Handle*>(handle.get());
}

}  // namespace

std::optional<FileStamp> stamp_of(const fs::path& path) {
  return win32::stamp_of(win32::open(path, FILE_READ_ATTRIBUTES));
}

void set_modified(const fs::path& path, int64_t modified) {
  const FILETIME time = {static_cast<DWORD>(modified), static_cast<DWORD>(modified >> 32)};
  SetFileTime(win32::open(path, FILE_WRITE_ATTRIBUTES).get(), nullptr, nullptr, &time);
}

InputFile::InputFile(fs::path path) : path_(std::move(path)) {
  win32::Handle file = win32::open(path_, GENERIC_READ);
  check_read(bool(file), path_);
  require(GetFileType(file.get()) == FILE_TYPE_DISK,
          "cannot read {}: it is a pipe or device, not a file", to_utf8(path_));
  BY_HANDLE_FILE_INFORMATION facts{};
  check_read(GetFileInformationByHandle(file.get(), &facts) != 0, path_);
  require((facts.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) == 0,
          "cannot read {}: it is a folder, not a file", to_utf8(path_));
  handle_ = std::make_shared<win32::Handle>(std::move(file));
  stamp_ = current_stamp();
}

size_t InputFile::read_some(size_t offset, std::span<std::byte> into) const {
  constexpr size_t kMost = size_t{1} << 30;
  OVERLAPPED place{};
  place.Offset = static_cast<DWORD>(offset);
  place.OffsetHigh = static_cast<DWORD>(offset >> 32);
  DWORD count = 0;
  const bool has_read = ReadFile(handle_of(handle_).get(), into.data(),
                                 static_cast<DWORD>(std::min(into.size(), kMost)), &count, &place);
  check_read(has_read || GetLastError() == ERROR_HANDLE_EOF, path_);
  return count;
}

FileStamp InputFile::current_stamp() const {
  const std::optional<FileStamp> stamp = win32::stamp_of(handle_of(handle_));
  check_read(stamp.has_value(), path_);
  return *stamp;
}

}  // namespace quark::platform
