#include "platform/file_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "platform/posix/descriptor.h"

namespace quark::platform {

std::error_code FileLock::take(const std::filesystem::path& path, bool waits) {
  const auto failed = [this] {
    outcome_ = errno == EWOULDBLOCK || errno == EINTR ? Outcome::kBusy : Outcome::kImpossible;
    return std::error_code(errno, std::generic_category());
  };
  int number = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
  // It may be another user's. Only NFS needs it open for writing.
  if (number < 0 && errno == EACCES) number = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
  if (number < 0) return failed();
  const auto file = std::make_shared<Descriptor>(number);
  if (flock(number, LOCK_EX | (waits ? 0 : LOCK_NB)) != 0) return failed();

  struct stat locked{};
  struct stat named{};
  const bool is_still_there = fstat(number, &locked) == 0 && stat(path.c_str(), &named) == 0 &&
                              locked.st_ino == named.st_ino;
  outcome_ = is_still_there ? Outcome::kHeld : Outcome::kBusy;
  if (is_still_there) handle_ = file;
  return {};
}

}  // namespace quark::platform
