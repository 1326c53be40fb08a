#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string>

namespace quark::io {

/// XXH3's 128 bits, in their canonical order. It detects accidents, not forgeries.
using Digest = std::array<std::byte, 16>;

Digest digest_of(std::span<const std::byte> bytes);
std::string to_hex(const Digest& digest);

}  // namespace quark::io
