#include "runtime/kernel_cache.h"

#include <algorithm>
#include <chrono>
#include <utility>
#include <vector>

#include "core/check.h"
#include "platform/file_system.h"
#include "platform/files.h"

namespace quark {
namespace {

// An entry is its whole key, so that equal file names prove nothing and need not; then a checksum
// of the binary; then the binary.

constexpr size_t kLargestEntry = size_t{256} << 20;

std::string hash_of(std::string_view bytes) {
  return fmt::format("{:016x}", std::hash<std::string_view>()(bytes));
}

std::optional<std::string> read_entry(const std::filesystem::path& path, std::string_view key) {
  std::string entry;
  try {
    entry = platform::read_file(path, kLargestEntry);
  } catch (const Error&) {
    return std::nullopt;
  }
  const size_t header = key.size() + hash_of("").size();
  if (entry.size() < header) return std::nullopt;
  std::string binary = entry.substr(header);
  if (!entry.starts_with(std::string(key) + hash_of(binary))) return std::nullopt;
  return binary;
}

bool try_to_write(const std::filesystem::path& path, std::string_view entry) {
  std::error_code ignored;
  std::filesystem::create_directories(path.parent_path(), ignored);
  try {
    platform::write_file(path, entry);
  } catch (const Error&) {
    return false;
  }
  return true;
}

/// Setting its time would fail another process that is reading it, so that is done once a day.
void mark_used(const std::filesystem::path& path) {
  std::error_code ignored;
  const auto now = std::filesystem::file_time_type::clock::now();
  if (std::filesystem::last_write_time(path, ignored) < now - std::chrono::hours(24))
    std::filesystem::last_write_time(path, now, ignored);
}

void trim(const std::filesystem::path& folder, uint64_t max_bytes) {
  std::error_code ignored;
  std::vector<std::pair<platform::FileStamp, std::filesystem::path>> entries;
  for (const std::filesystem::path& path : platform::list_folder(folder, ignored)) {
    const std::optional<platform::FileStamp> stamp = platform::stamp_of(path);
    if (stamp && path.extension() == ".kernel") entries.emplace_back(*stamp, path);
  }
  std::ranges::sort(entries, std::greater(),
                    [](const auto& entry) { return entry.first.modified; });
  uint64_t bytes = 0;
  for (const auto& [stamp, path] : entries) {
    bytes += stamp.size;
    if (bytes > max_bytes) std::filesystem::remove(path, ignored);
  }
}

}  // namespace

KernelCache::KernelCache(std::optional<std::filesystem::path> folder, std::string compiler,
                         uint64_t max_bytes)
    : folder_(std::move(folder)), compiler_(std::move(compiler)), max_bytes_(max_bytes) {}

std::string KernelCache::get(std::string_view name, std::string_view source,
                             const std::function<std::string()>& compile) const {
  if (!folder_) return compile();
  const std::string key = fmt::format("{}\n{}\n{}", compiler_, source.size(), source);
  const std::filesystem::path path = *folder_ / fmt::format("{}-{}.kernel", name, hash_of(key));
  if (std::optional<std::string> binary = read_entry(path, key)) {
    mark_used(path);
    return *std::move(binary);
  }
  std::string binary = compile();
  const std::string entry = key + hash_of(binary) + binary;
  if (try_to_write(path, entry)) count_written(entry.size());
  return binary;
}

void KernelCache::count_written(uint64_t bytes) const {
  // Listing the folder for each entry would take quadratic time, so each trim leaves some room.
  const uint64_t room = max_bytes_ / 8;
  if ((until_trim_ -= static_cast<int64_t>(bytes)) >= 0) return;
  until_trim_ = static_cast<int64_t>(room);
  trim(folder_.value(), max_bytes_ - room);
}

}  // namespace quark
