#include "platform/files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdint>
#include <utility>

#include "core/check.h"
#include "core/utf8.h"
#include "platform/posix/descriptor.h"
#include "platform/posix/system.h"

namespace quark::platform {
namespace {

namespace fs = std::filesystem;

FileStamp stamp_from(const struct stat& status) {
  const timespec time = posix::modification_time(status);
  return {.device = static_cast<uint64_t>(status.st_dev),
          .number = status.st_ino,
          .size = static_cast<uint64_t>(status.st_size),
          .modified = static_cast<int64_t>(time.tv_sec * uint64_t{1'000'000'000} + time.tv_nsec)};
}

void check_read(bool succeeded, const fs::path& path) {
  const int error = errno;
  if (!succeeded) fail("cannot read {}: {}", to_utf8(path), describe_error(error));
}

int number_of(const std::shared_ptr<void>& handle) {
  return static_cast<const Descriptor*>(handle.get())->get();
}

}  // namespace

std::optional<FileStamp> stamp_of(const fs::path& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 ? std::optional(stamp_from(status)) : std::nullopt;
}

void set_modified(const fs::path& path, int64_t modified) {
  constexpr int64_t kSecond = 1'000'000'000;
  const timespec times[] = {{.tv_nsec = UTIME_OMIT}, {modified / kSecond, modified % kSecond}};
  utimensat(AT_FDCWD, path.c_str(), times, 0);
}

InputFile::InputFile(fs::path path) : path_(std::move(path)) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const int file = open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  check_read(file >= 0, path_);
  handle_ = std::make_shared<Descriptor>(file);
  struct stat status{};
  check_read(fstat(file, &status) == 0, path_);
  require(S_ISREG(status.st_mode), "cannot read {}: it is {}, not a file", to_utf8(path_),
          S_ISDIR(status.st_mode) ? "a folder" : "a pipe or device");
  stamp_ = stamp_from(status);
}

size_t InputFile::read_some(size_t offset, std::span<std::byte> into) const {
  constexpr size_t kMost = size_t{1} << 30;  // macOS refuses 2 GiB.
  while (true) {
    const ssize_t count = pread(number_of(handle_), into.data(), std::min(into.size(), kMost),
                                static_cast<off_t>(offset));
    if (count >= 0) return count;
    check_read(errno == EINTR, path_);
  }
}

FileStamp InputFile::current_stamp() const {
  struct stat status{};
  check_read(fstat(number_of(handle_), &status) == 0, path_);
  return stamp_from(status);
}

}  // namespace quark::platform
