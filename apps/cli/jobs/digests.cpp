#include "jobs/digests.h"

#include "io/digest.h"

namespace quark::cli {

std::string digest_of_text(std::string_view text) {
  return io::to_hex(io::digest_of(std::as_bytes(std::span(text))));
}

std::string digest_of_file(const platform::InputFile& file) {
  constexpr size_t kPiece = size_t{1} << 20;  // Records depend on it.
  std::string piece(std::min(kPiece, file.size()), '\0');
  std::string digests;
  for (size_t first = 0; first < file.size(); first += kPiece) {
    piece.resize(std::min(kPiece, file.size() - first));
    file.read(first, std::as_writable_bytes(std::span(piece)));
    digests += digest_of_text(piece);
  }
  return digest_of_text(digests);
}

std::string DigestCache::of(const std::filesystem::path& path) {
  const platform::InputFile file(path);
  auto& known = known_[path];
  if (known.second.empty() || known.first != file.stamp())
    known = {file.stamp(), digest_of_file(file)};
  return known.second;
}

}  // namespace quark::cli
