#pragma once

#include <filesystem>
#include <string>

namespace quark::hub {

/// Whether the file has that SHA-256, or that SHA-1 as a git blob.
bool has_hash(const std::filesystem::path& path, const std::string& hash);

}  // namespace quark::hub
