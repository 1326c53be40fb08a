#include "platform/file_lock.h"

#include "platform/files.h"
#include "platform/windows/win32.h"

namespace quark::platform {

std::error_code FileLock::take(const std::filesystem::path& path, bool waits) {
  const auto failed = [this] {
    const bool is_busy = GetLastError() == ERROR_LOCK_VIOLATION || win32::met_deleted_file();
    outcome_ = is_busy ? Outcome::kBusy : Outcome::kImpossible;
    return win32::last_error();
  };
  win32::Handle file = win32::open(path, GENERIC_READ | GENERIC_WRITE, OPEN_ALWAYS);
  if (!file) return failed();
  // The first byte, which is the one that Python's `filelock` takes.
  OVERLAPPED start{};
  const DWORD flags = LOCKFILE_EXCLUSIVE_LOCK | (waits ? 0 : LOCKFILE_FAIL_IMMEDIATELY);
  if (!LockFileEx(file.get(), flags, 0, 1, 0, &start)) return failed();

  const std::optional<FileStamp> locked = win32::stamp_of(file);
  const std::optional<FileStamp> named = stamp_of(path);
  const bool is_still_there = locked && named && locked->number == named->number;
  outcome_ = is_still_there ? Outcome::kHeld : Outcome::kBusy;
  if (is_still_there) handle_ = std::make_shared<win32::Handle>(std::move(file));
  return {};
}

}  // namespace quark::platform
