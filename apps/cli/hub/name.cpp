#include "hub/name.h"

#include <algorithm>
#include <cctype>

namespace quark::hub {

std::optional<Name> Name::parse(std::string_view text) {
  const std::string_view repository = text.substr(0, text.find('@'));
  Name name{.repository = std::string(repository)};
  if (repository.size() < text.size()) name.revision = text.substr(repository.size() + 1);
  const auto is_allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.' || c == '/';
  };
  const bool is_name = std::ranges::all_of(repository, is_allowed) &&
                       std::ranges::count(repository, '/') == 1 && !repository.starts_with('.') &&
                       is_plain_path(repository) && is_plain_path(name.revision);
  return is_name ? std::optional(name) : std::nullopt;
}

std::string Name::to_string() const {
  return revision == Name().revision ? repository : repository + "@" + revision;
}

bool is_plain_path(std::string_view path) {
  const std::string framed = "/" + std::string(path) + "/";
  return std::ranges::none_of(
      std::initializer_list<const char*>{"//", "/./", "/../", "\\", ":"},
      [&](const char* part) { return framed.find(part) != std::string::npos; });
}

bool is_hash(std::string_view text) {
  return is_hex(text, kSha1Digits) || is_hex(text, kSha256Digits);
}

bool is_hex(std::string_view text, size_t digits) {
  return text.size() == digits &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace quark::hub
