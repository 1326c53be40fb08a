// One commit of a repository, in the cache that `huggingface_hub` uses too.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "core/utf8.h"
#include "hub/hash.h"
#include "hub/server.h"

namespace quark::hub {

enum class Purpose : uint8_t {
  kRun,   // Start soon: hash only files that have changed, and prefer the cache to a long wait.
  kPull,  // Hash every file, and wait out a rate limit.
};

/// Files' paths must be plain, as `is_plain_path` has it.
class Snapshot {
 public:
  /// Asks the Hub which commit the revision is, by way of a file that it must have. Offline, or if
  /// the Hub fails, it is the commit that was cached last.
  Snapshot(Name name, const std::string& first_file, Purpose purpose);

  Purpose purpose() const { return purpose_; }
  std::filesystem::path folder() const { return root_ / "snapshots" / commit_; }

  /// Downloads the file unless it is cached and whole. Throws if it cannot be had.
  void fetch(const std::string& path);
  /// Likewise, but false if the commit has no such file, or offline, if the cache has none.
  bool try_to_fetch(const std::string& path);

  [[noreturn]] void fail_missing(const std::string& path) const;

  /// Whether the Hub has said that the commit has no such file.
  bool is_known_absent(const std::string& path) const;

  /// Makes this commit the one that the revision means offline. Call it once all files are in, so
  /// that an interrupted update leaves the older commit usable.
  void keep() const;

 private:
  void go_offline(const std::string& first_file, std::string reason);
  std::filesystem::path absence_mark(const std::string& path) const {
    return root_ / ".no_exist" / commit_ / path_from_utf8(path);
  }
  std::filesystem::path ref_file() const { return root_ / "refs" / path_from_utf8(name_.revision); }
  Receipt receipt_for(const std::string& path) const {
    return Receipt(root_ / ".checked" / commit_ / path_from_utf8(path));
  }
  bool is_whole(const std::string& path);
  std::optional<std::string> hash_of_cached(const std::string& path);
  void store(const RemoteFile& file);

  Name name_;
  Purpose purpose_;
  std::filesystem::path root_;  // The repository's folder in the cache.
  Server server_;
  std::string commit_;
  std::optional<std::string> why_offline_;
};

}  // namespace quark::hub
