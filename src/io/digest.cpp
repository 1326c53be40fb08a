#include "io/digest.h"

#include <bit>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "core/format.h"

namespace quark::io {

Digest digest_of(std::span<const std::byte> bytes) {
  XXH128_canonical_t canonical;
  XXH128_canonicalFromHash(&canonical, XXH3_128bits(bytes.data(), bytes.size()));
  return std::bit_cast<Digest>(canonical);
}

std::string to_hex(const Digest& digest) {
  std::string text;
  for (const std::byte byte : digest) text += fmt::format("{:02x}", static_cast<int>(byte));
  return text;
}

}  // namespace quark::io
