#include "hub/server.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <system_error>
#include <utility>

#include "core/check.h"
#include "core/utf8.h"
#include "hub/retries.h"
#include "platform/environment.h"
#include "platform/files.h"
#include "terminal/messages.h"

namespace quark::hub {
namespace {

namespace fs = std::filesystem;

constexpr int kMostRedirects = 10;
constexpr int kPartialContent = 206;
constexpr int kUnauthorized = 401;
constexpr int kNotFound = 404;
constexpr int kMegabyte = 1'000'000;

long patience_from(const char* variable) {
  constexpr long kUsual = 10;
  constexpr long kLongest = 3600;
  const long seconds =
      std::strtol(platform::environment_variable(variable).value_or("").c_str(), nullptr, 10);
  return seconds > 0 ? std::min(seconds, kLongest) : kUsual;
}

std::string trouble_with(const Response& response) {
  return response.failure.empty() ? fmt::format("HTTP status {}", response.status)
                                  : response.failure;
}

std::string unquoted(std::string etag) {
  if (etag.starts_with("W/")) etag.erase(0, 2);
  std::erase(etag, '"');
  return etag;
}

int64_t size_or_zero(const fs::path& path) {
  std::error_code error;
  const uintmax_t size = fs::file_size(path, error);
  return error ? 0 : static_cast<int64_t>(size);
}

/// Takes one response's body.
class Appender {
 public:
  Appender(const RemoteFile& file, fs::path path)
      : file_(file), path_(std::move(path)), size_(size_or_zero(path_)) {}

  void receive(const Response& response, std::string_view piece) {
    if (!out_.is_open()) {
      if (response.status != kPartialContent) size_ = 0;  // The server ignored the range.
      out_.open(path_, std::ios::binary | (size_ > 0 ? std::ios::app : std::ios::trunc));
    }
    size_ += std::ssize(piece);
    require<NetworkError>(size_ <= file_.size,
                          "cannot download {} of {}: the Hub sent more than its {} bytes",
                          file_.path, file_.repository, file_.size);
    if (!out_.write(piece.data(), std::ssize(piece)).flush()) {
      fail("cannot write {}: {}", to_utf8(path_), std::generic_category().message(errno));
    }
    cli::show_progress(task_, size_ / kMegabyte, file_.size / kMegabyte);
  }

  void close() { out_.close(); }

 private:
  const RemoteFile& file_;
  fs::path path_;
  int64_t size_;
  std::ofstream out_;
  std::string task_ = fmt::format("Downloading {} (MB)", file_.path);
};

}  // namespace

Server::Server(std::string token)
    : endpoint_(platform::environment_variable("HF_ENDPOINT").value_or("https://huggingface.co")),
      token_(std::move(token)) {
  while (endpoint_.ends_with('/')) endpoint_.pop_back();
  require(!origin_of(endpoint_).empty(), "HF_ENDPOINT must be a URL, but is '{}'", endpoint_);
}

Lookup Server::describe(const Name& name, const std::string& path, bool is_patient) {
  Retries retries(is_patient);
  Response response;
  // With no network at all, a cached model should start at once.
  do {
    response = follow(
        {.url = url_of(name, path), .patience_seconds = patience_from("HF_HUB_ETAG_TIMEOUT")});
  } while (response.status != 0 && is_passing(response) && retries.wait_after(response));

  const std::string code = response.header("x-error-code");
  if (code == "EntryNotFound") return {.is_surely_absent = true};
  if (code.empty() && response.status == kNotFound) return {};
  if (is_passing(response) || response.status >= 400) refuse(name, path, response);
  const bool is_linked = response.headers.contains("x-linked-etag");
  const std::optional<int64_t> size =
      response.number(is_linked ? "x-linked-size" : "content-length");
  RemoteFile file{.repository = name.repository,
                  .commit = response.header("x-repo-commit"),
                  .path = path,
                  .hash = unquoted(response.header(is_linked ? "x-linked-etag" : "etag")),
                  .size = size.value_or(0)};
  // These become names of files.
  require<NetworkError>(
      size && is_hex(file.commit, kSha1Digits) && is_hash(file.hash),
      "{} did not give the commit, hash and size of {}: is a proxy or a login page in the way?",
      endpoint_, path);
  return {file};
}

void Server::download(const RemoteFile& file, const fs::path& partial) {
  const Name pinned{file.repository, file.commit};
  if (!fs::exists(partial) || size_or_zero(partial) > file.size) platform::write_file(partial, "");
  Retries retries;
  int64_t most = size_or_zero(partial);
  for (int64_t have = most; have < file.size;) {
    Appender appender(file, partial);
    Request request{.url = url_of(pinned, file.path),
                    .patience_seconds = patience_from("HF_HUB_DOWNLOAD_TIMEOUT"),
                    .receive = [&](const Response& so_far, std::string_view piece) {
                      appender.receive(so_far, piece);
                    }};
    if (have > 0) request.headers.push_back(fmt::format("Range: bytes={}-", have));
    Response response = follow(request);
    appender.close();  // Windows may give the old size of a file that is open.

    have = size_or_zero(partial);
    if (have == file.size) return;
    if (have > std::exchange(most, std::max(most, have))) retries.reset();
    if (response.is_success() && response.failure.empty())
      response.failure = "the response ended early";
    if (!is_passing(response) || !retries.wait_after(response)) refuse(pinned, file.path, response);
  }
}

std::string Server::url_of(const Name& name, const std::string& path) const {
  std::string url =
      fmt::format("{}/{}/resolve/{}", endpoint_, name.repository, escape(name.revision));
  for (const fs::path& step : path_from_utf8(path)) url += "/" + escape(to_utf8(step));
  return url;
}

Response Server::follow(Request request) {
  std::string commit;
  for (int hop = 0; hop <= kMostRedirects; ++hop) {
    Response response = authorized(request);
    commit = response.headers.try_emplace("x-repo-commit", commit).first->second;
    const bool has_facts = !request.receive && response.headers.contains("x-linked-size");
    if (response.redirect.empty() || has_facts) return response;
    request.url = response.redirect;
  }
  return {.failure = "too many redirects"};
}

Response Server::authorized(Request request) {
  if (token_.empty() || token_was_rejected_ || origin_of(request.url) != origin_of(endpoint_))
    return send(request);
  request.headers.push_back("Authorization: Bearer " + token_);
  Response response = send(request);
  if (response.status != kUnauthorized) return response;
  // An expired token must not keep anyone from a public model.
  token_was_rejected_ = true;
  request.headers.pop_back();
  return send(request);
}

void Server::refuse(const Name& name, const std::string& path, const Response& response) const {
  const std::string code = response.header("x-error-code");
  const char* const remedy = token_was_rejected_
                                 ? "your token was rejected, so set HF_TOKEN to a new one"
                                 : "set HF_TOKEN to a token that may read it";
  if (response.status == kTooManyRequests) {
    const std::optional<int64_t> wait = asked_wait(response);
    fail<RateLimitError>("{} has had too many requests: try again {}, or set HF_TOKEN for more",
                         endpoint_, wait ? fmt::format("in {} s", *wait) : "later");
  }
  require<NetworkError>(!is_passing(response), "cannot get {} of {} from {}: {}", path,
                        name.repository, endpoint_, trouble_with(response));
  require(code != "GatedRepo", "{0} is gated: accept its terms at {1}/{0}, and {2}",
          name.repository, endpoint_, remedy);
  require(code != "RevisionNotFound", "{} has no revision '{}'", name.repository, name.revision);
  require(code != "RepoNotFound" && response.status != kUnauthorized,
          "{} is neither a folder nor a model on {}. If it is private, {}", name.repository,
          endpoint_, remedy);
  fail("{} refused {} of {}: {}", endpoint_, path, name.repository, trouble_with(response));
}

}  // namespace quark::hub
