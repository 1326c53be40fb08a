#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace quark::hub {

/// `hash` is a SHA-256, or git's SHA-1.
bool has_hash(const std::filesystem::path& path, const std::string& hash);

/// A note that a cached file had its hash, which saves reading gigabytes at each start. It holds
/// the hash and the size, and has the file's time of modification. Python's client reads and writes
/// these too.
class Receipt {
 public:
  explicit Receipt(std::filesystem::path path) : path_(std::move(path)) {}

  std::optional<std::string> hash() const;
  /// Whether the file has not been touched since.
  bool covers(const std::filesystem::path& file) const;
  /// Does nothing in a cache that is read-only.
  void write(const std::filesystem::path& file, const std::string& hash) const;

 private:
  std::string text() const;

  std::filesystem::path path_;
};

}  // namespace quark::hub
