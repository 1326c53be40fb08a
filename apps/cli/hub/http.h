// Single HTTP requests, on libcurl. Redirects are the caller's, who decides where a token may go.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace quark::hub {

struct Response {
  long status = 0;                             // 0 if none came.
  std::map<std::string, std::string> headers;  // By their names in lower case.
  std::string redirect;                        // The absolute URL, if the response is one.
  std::string failure;                         // Why there is no response, or only part of it.
  std::optional<int64_t> retry_after;          // In seconds, also if the header gave a date.

  /// Empty if absent.
  std::string header(const std::string& name) const;
  std::optional<int64_t> number(const std::string& name) const;
  bool is_success() const { return status >= 200 && status < 300; }
};

struct Request {
  std::string url;
  std::vector<std::string> headers;  // As "Name: value".
  long patience_seconds = 0;         // For connecting, and for each silence after that.
  /// Takes the body of a successful response, in pieces. Without it the request is a HEAD.
  std::function<void(const Response& so_far, std::string_view piece)> receive;
};

/// What `receive` throws comes out of this.
Response send(const Request& request);

/// The scheme, host and port. Empty if the URL is malformed.
std::string origin_of(const std::string& url);
/// Percent-encodes all that is not a plain character of one step of a path.
std::string escape(std::string_view text);

}  // namespace quark::hub
