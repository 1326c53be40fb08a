#include "hub/hash.h"

#include <system_error>

#include "core/check.h"
#include "hub/name.h"
#include "platform/files.h"
#include "platform/hash.h"
#include "terminal/messages.h"

namespace quark::hub {

namespace fs = std::filesystem;

bool has_hash(const fs::path& path, const std::string& hash) {
  using enum platform::Hash::Kind;
  constexpr size_t kPiece = size_t{1} << 20;
  const platform::InputFile file(path);
  const bool is_git = hash.size() == kSha1Digits;
  platform::Hash sum(is_git ? kSha1 : kSha256);
  const auto add = [&](const std::string& bytes) { sum.add(std::as_bytes(std::span(bytes))); };
  if (is_git) add(fmt::format("blob {}", file.size()) + '\0');
  for (size_t first = 0; first < file.size(); first += kPiece) {
    add(file.read(first, kPiece));
    cli::show_progress("Checking (MiB)", static_cast<int64_t>(first / kPiece + 1),
                       static_cast<int64_t>(file.size() / kPiece));
  }
  return sum.finish() == hash;
}

std::string Receipt::text() const {
  constexpr size_t kLongest = 128;
  try {
    return platform::read_file(path_, kLongest);
  } catch (const InputError&) {
    return "";
  }
}

std::optional<std::string> Receipt::hash() const {
  const std::string all = text();
  const std::string word = all.substr(0, all.find(' '));
  return is_hash(word) ? std::optional(word) : std::nullopt;
}

bool Receipt::covers(const fs::path& file) const {
  const std::optional<platform::FileStamp> own = platform::stamp_of(path_);
  const std::optional<platform::FileStamp> now = platform::stamp_of(file);
  return own && now && own->modified == now->modified &&
         text().ends_with(fmt::format(" {}", now->size));
}

void Receipt::write(const fs::path& file, const std::string& hash) const {
  const std::optional<platform::FileStamp> now = platform::stamp_of(file);
  std::error_code error;
  fs::create_directories(path_.parent_path(), error);
  if (error || !now) return;
  try {
    platform::write_file(path_, fmt::format("{} {}", hash, now->size));
    platform::set_modified(path_, now->modified);
  } catch (const InputError&) {
    return;
  }
}

}  // namespace quark::hub
