#include "runtime/kernel_cache.h"

#include <utility>

#include "core/check.h"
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

}  // namespace

KernelCache::KernelCache(std::optional<std::filesystem::path> folder, std::string compiler)
    : folder_(std::move(folder)), compiler_(std::move(compiler)) {}

std::string KernelCache::get(std::string_view name, std::string_view source,
                             const std::function<std::string()>& compile) const {
  if (!folder_) return compile();
  const std::string key = fmt::format("{}\n{}\n{}", compiler_, source.size(), source);
  const std::filesystem::path path = *folder_ / fmt::format("{}-{}.kernel", name, hash_of(key));
  if (std::optional<std::string> binary = read_entry(path, key)) return *std::move(binary);
  std::string binary = compile();
  try_to_write(path, key + hash_of(binary) + binary);
  return binary;
}

}  // namespace quark
