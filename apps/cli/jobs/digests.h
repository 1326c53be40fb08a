// Digests of files' contents, in hexadecimal.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "platform/files.h"

namespace quark::cli {

std::string digest_of_text(std::string_view text);
std::string digest_of_file(const platform::InputFile& file);

/// Reads a file again only if it has changed.
class DigestCache {
 public:
  std::string of(const std::filesystem::path& path);

 private:
  std::map<std::filesystem::path, std::pair<platform::FileStamp, std::string>> known_;
};

}  // namespace quark::cli
