#include "hub/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <exception>
#include <memory>
#include <new>

#include "core/utf8.h"
#include "platform/environment.h"

namespace quark::hub {
namespace {

template <auto kFree, class T>
auto own(T* pointer) {
  if (pointer == nullptr) throw std::bad_alloc();
  return std::unique_ptr<T, decltype(kFree)>(pointer, kFree);
}

class Transfer {
 public:
  explicit Transfer(const Request& request) : request_(request) {}

  Response run() {
    auto headers =
        own<curl_slist_free_all>(curl_slist_append(nullptr, "Accept-Encoding: identity"));
    for (const std::string& header : request_.headers)
      curl_slist_append(headers.get(), header.c_str());
    std::array<char, CURL_ERROR_SIZE> details{};
    set(CURLOPT_URL, request_.url.c_str());
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_USERAGENT, "quark/" QUARK_VERSION);
    set(CURLOPT_HTTPHEADER, headers.get());
    set(CURLOPT_NOBODY, request_.receive ? 0L : 1L);
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_CONNECTTIMEOUT, request_.patience_seconds);
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_LOW_SPEED_TIME, request_.patience_seconds);
    set(CURLOPT_ERRORBUFFER, details.data());
    set(CURLOPT_WRITEFUNCTION, on_body);
    set(CURLOPT_WRITEDATA, this);
    // Windows would otherwise refuse wherever a proxy keeps it from the revocation lists.
    for (const CURLoption option : {CURLOPT_SSL_OPTIONS, CURLOPT_PROXY_SSL_OPTIONS})
      set(option, static_cast<long>(CURLSSLOPT_REVOKE_BEST_EFFORT));
    if (const auto bundle = platform::environment_variable("SSL_CERT_FILE"))
      set(CURLOPT_CAINFO, bundle->c_str());

    const CURLcode code = curl_easy_perform(curl_.get());
    if (thrown_) std::rethrow_exception(thrown_);
    read_head();
    if (code != CURLE_OK)
      response_.failure = details[0] != 0 ? details.data() : curl_easy_strerror(code);
    char* redirect = nullptr;
    curl_easy_getinfo(curl_.get(), CURLINFO_REDIRECT_URL, &redirect);
    if (redirect != nullptr) response_.redirect = redirect;
    return response_;
  }

 private:
  template <class Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(curl_.get(), option, value);
  }

  void read_head() {
    if (response_.status != 0) return;
    curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &response_.status);
    curl_header* header = nullptr;
    while ((header = curl_easy_nextheader(curl_.get(), CURLH_HEADER, -1, header)) != nullptr) {
      response_.headers[lower_case(header->name)] = header->value;
    }
    if (curl_off_t seconds = 0; response_.headers.contains("retry-after")) {
      curl_easy_getinfo(curl_.get(), CURLINFO_RETRY_AFTER, &seconds);
      response_.retry_after = std::max<int64_t>(seconds, 0);
    }
  }

  // No exception may cross libcurl's frames.
  static size_t on_body(char* bytes, size_t /*size*/, size_t count, void* self) {
    Transfer& transfer = *static_cast<Transfer*>(self);
    try {
      transfer.read_head();
      if (transfer.response_.is_success())
        transfer.request_.receive(transfer.response_, {bytes, count});
      return count;
    } catch (...) {
      transfer.thrown_ = std::current_exception();
      return 0;
    }
  }

  const Request& request_;
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl_ =
      own<curl_easy_cleanup>(curl_easy_init());
  Response response_;
  std::exception_ptr thrown_;
};

}  // namespace

std::string Response::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

std::optional<int64_t> Response::number(const std::string& name) const {
  const std::string text = header(name);
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && *end == '\0' && value >= 0 ? std::optional(value) : std::nullopt;
}

Response send(const Request& request) { return Transfer(request).run(); }

std::string origin_of(const std::string& url) {
  const auto parsed = own<curl_url_cleanup>(curl_url());
  if (curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK) return "";
  std::string origin;
  for (const CURLUPart which : {CURLUPART_SCHEME, CURLUPART_HOST, CURLUPART_PORT}) {
    char* part = nullptr;
    if (curl_url_get(parsed.get(), which, &part, CURLU_DEFAULT_PORT) != CURLUE_OK) return "";
    origin.append(own<curl_free>(part).get()).append(" ");
  }
  return origin;
}

std::string escape(std::string_view text) {
  return own<curl_free>(curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())))
      .get();
}

}  // namespace quark::hub
