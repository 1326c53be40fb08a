#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace quark::hub {

/// "org/name[@revision]" on the Hugging Face Hub.
struct Name {
  std::string repository;
  std::string revision = "main";

  /// Nothing if the text is not of that form.
  static std::optional<Name> parse(std::string_view text);

  std::string to_string() const;
};

/// Whether a relative path stays under its folder, and has no empty steps.
bool is_plain_path(std::string_view path);
/// Whether it is either of the hashes that name the Hub's files.
bool is_hash(std::string_view text);
bool is_hex(std::string_view text, size_t digits);

/// Of a commit, and of a file that git itself stores.
inline constexpr size_t kSha1Digits = 40;
inline constexpr size_t kSha256Digits = 64;

}  // namespace quark::hub
