// The Hub's protocol: what a file is, and its bytes.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "hub/http.h"
#include "hub/name.h"
#include "quark/core/error.h"

namespace quark::hub {

/// The Hub cannot be reached, or keeps failing. Trying again later may work.
class NetworkError : public Error {
 public:
  using Error::Error;
};

class RateLimitError : public NetworkError {
 public:
  using NetworkError::NetworkError;
};

struct RemoteFile {
  std::string repository;
  std::string commit;
  std::string path;
  std::string hash;  // SHA-256, or for a small file git's SHA-1.
  int64_t size = 0;
};

struct Lookup {
  std::optional<RemoteFile> file;
  bool is_surely_absent = false;  // A mirror's bare 404 may mean something else.
};

/// A refusal, such as of an unknown or gated repository, is an `InputError`.
class Server {
 public:
  /// At `HF_ENDPOINT`. `token` may be empty.
  explicit Server(std::string token);

  /// Unless it is patient, a rate limit is a `RateLimitError` at once.
  Lookup describe(const Name& name, const std::string& path, bool is_patient = true);
  /// Completes `partial`, which may have the file's first bytes already. It does not check them.
  void download(const RemoteFile& file, const std::filesystem::path& partial);

 private:
  std::string url_of(const Name& name, const std::string& path) const;
  /// Follows redirects to the bytes, or for a HEAD only as far as the facts about them.
  Response follow(Request request);
  Response authorized(Request request);
  [[noreturn]] void refuse(const Name& name, const std::string& path,
                           const Response& response) const;

  std::string endpoint_;
  std::string token_;
  bool token_was_rejected_ = false;
};

}  // namespace quark::hub
