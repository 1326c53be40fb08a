// Unfinished output. It lies in hidden `.quark-*` entries, a name that nothing else has.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>

#include "platform/file_lock.h"

namespace quark::platform {

/// A file or folder that is written under a temporary name beside `destination`, and appears there
/// whole on `publish`. If never published, it is removed.
///
/// A file replaces a file as if it had been written in place: links still lead to it, and it keeps
/// its owner and permissions. Where that takes a copy, the new file lies beside it meanwhile, as
/// `NAME.new-*`. A folder's entries join those of a folder that is there already, the
/// first by name last.
class StagedPath {
 public:
  /// Throws an `InputError` if `destination` cannot be written, so make it before the slow work.
  explicit StagedPath(std::filesystem::path destination);
  StagedPath(const StagedPath&) = delete;
  StagedPath& operator=(const StagedPath&) = delete;
  ~StagedPath();

  /// Where to write. Nothing is there yet.
  const std::filesystem::path& path() const { return staged_; }
  void publish();

 private:
  void make_folder(const std::filesystem::path& parent);
  void remove_folder();

  std::filesystem::path name_;         // As the caller spelled it, for messages.
  std::filesystem::path destination_;  // Absolute, with links followed.
  std::filesystem::path staged_;       // In a hidden folder of its own.
  std::optional<FileLock> in_use_;     // Tells other processes that the folder is not left over.
};

/// The right to write a path, which one holder has at a time, in any process.
class Claim {
 public:
  /// Does not wait. Where there can be no lock, everyone is granted it.
  explicit Claim(const std::filesystem::path& destination);
  /// As with a `FileLock`.
  Claim(const std::filesystem::path& destination, const std::function<void()>& before_waiting);
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim();

  bool is_granted() const { return lock_.outcome() != FileLock::Outcome::kBusy; }
  bool is_locked() const { return lock_.outcome() == FileLock::Outcome::kHeld; }

 private:
  void remember();

  std::filesystem::path file_;
  FileLock lock_;
};

/// Whether it is the file of a `Claim`.
bool is_claim(const std::filesystem::path& entry);

/// Whether a folder has no entries, but for unfinished output.
bool is_empty_folder(const std::filesystem::path& folder);

/// Removes the unfinished output that killed processes left in a folder.
void remove_leftovers(const std::filesystem::path& folder);
/// Likewise wherever `destination` is staged, unless this process has done so before.
void tidy_around(const std::filesystem::path& destination);

/// For a process about to die: removes all that is staged. Any later staging or claim blocks.
void abandon_staged_paths();

}  // namespace quark::platform
