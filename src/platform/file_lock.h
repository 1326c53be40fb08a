#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>

namespace quark::platform {

/// Keeps out others who lock the same file, until it is destroyed or its process ends. The file is
/// made if need be, and its holder may remove it.
class FileLock {
 public:
  enum class Outcome : uint8_t {
    kHeld,
    kBusy,        // Another has it, or has just removed it.
    kImpossible,  // The file cannot be made, or its file system has no locks.
  };

  /// Never waits or throws.
  explicit FileLock(const std::filesystem::path& path);
  /// Calls `before_waiting` if another has the lock. Throws an `InputError` if it is impossible.
  FileLock(const std::filesystem::path& path, const std::function<void()>& before_waiting);

  Outcome outcome() const { return outcome_; }
  /// Lets go early, and closes the file.
  void release() { handle_.reset(); }

 private:
  /// Returns the cause if it is impossible.
  std::error_code take(const std::filesystem::path& path, bool waits);

  std::shared_ptr<void> handle_;
  Outcome outcome_ = Outcome::kImpossible;
};

}  // namespace quark::platform
