#include "platform/file_lock.h"

#include "core/check.h"
#include "core/utf8.h"

namespace quark::platform {

FileLock::FileLock(const std::filesystem::path& path) { take(path, /*waits=*/false); }

FileLock::FileLock(const std::filesystem::path& path, const std::function<void()>& before_waiting) {
  std::error_code error = take(path, /*waits=*/false);
  if (outcome_ == Outcome::kBusy) before_waiting();
  while (outcome_ == Outcome::kBusy) error = take(path, /*waits=*/true);
  require(outcome_ == Outcome::kHeld, "cannot lock {}: {}", to_utf8(path), error.message());
}

}  // namespace quark::platform
