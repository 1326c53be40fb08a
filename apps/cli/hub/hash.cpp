#include "hub/hash.h"

#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <memory>

#include "core/check.h"
#include "hub/name.h"
#include "messages.h"
#include "platform/files.h"

namespace quark::hub {

bool has_hash(const std::filesystem::path& path, const std::string& hash) {
  constexpr size_t kPiece = size_t{1} << 20;
  const platform::MappedFile file(path);
  const std::span<const std::byte> bytes = file.bytes();
  const bool is_git = hash.size() == kSha1Digits;
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> digest(EVP_MD_CTX_new(),
                                                                       EVP_MD_CTX_free);
  require<Error>(digest && EVP_DigestInit(digest.get(), is_git ? EVP_sha1() : EVP_sha256()) == 1,
                 "OpenSSL cannot hash {}", path.string());
  if (is_git) {
    const std::string header = fmt::format("blob {}", bytes.size());
    EVP_DigestUpdate(digest.get(), header.c_str(), header.size() + 1);
  }
  for (size_t first = 0; first < bytes.size(); first += kPiece) {
    const std::span<const std::byte> piece =
        bytes.subspan(first, std::min(kPiece, bytes.size() - first));
    EVP_DigestUpdate(digest.get(), piece.data(), piece.size());
    file.evict(piece);
    cli::show_progress("Checking (MiB)", static_cast<int64_t>((first + piece.size()) / kPiece),
                       static_cast<int64_t>(bytes.size() / kPiece));
  }
  std::array<unsigned char, EVP_MAX_MD_SIZE> sum{};
  unsigned length = 0;
  EVP_DigestFinal(digest.get(), sum.data(), &length);
  std::string hex;
  for (unsigned i = 0; i < length; ++i) hex += fmt::format("{:02x}", sum[i]);
  return hex == hash;
}

}  // namespace quark::hub
