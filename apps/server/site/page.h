#pragma once

#include <optional>
#include <string_view>

namespace quark::server {

/// The contents of a file in apps/server/page, which cmake/embed.cmake builds in.
std::optional<std::string_view> page_file(std::string_view name);

}  // namespace quark::server
