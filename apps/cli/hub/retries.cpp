#include "hub/retries.h"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <string>
#include <thread>

#include "core/format.h"
#include "terminal/messages.h"

namespace quark::hub {
namespace {

using namespace std::chrono_literals;

/// The Hub counts requests in windows of five minutes.
constexpr std::chrono::seconds kLongestWait = 10min;

/// The number after `key` in one policy, which is like `"resolvers";r=0;t=55`.
std::optional<int64_t> parameter(std::string_view policy, std::string_view key) {
  const size_t at = policy.find(key);
  if (at == std::string_view::npos) return std::nullopt;
  int64_t value = 0;
  const auto read = std::from_chars(policy.data() + at + key.size(), &policy.back() + 1, value);
  return read.ec == std::errc() && value >= 0 ? std::optional(value) : std::nullopt;
}

void wait_in_view(std::chrono::milliseconds time) {
  const auto end = std::chrono::steady_clock::now() + time;
  const int64_t total = std::chrono::ceil<std::chrono::seconds>(time).count();
  for (auto left = time; left > 0ms;) {
    // Progress is also how a server that is starting learns that it should stop.
    cli::show_progress("Waiting for the Hub (s)", (time - left) / 1s, total);
    std::this_thread::sleep_for(std::min(left, 100ms));
    left = std::chrono::ceil<std::chrono::milliseconds>(end - std::chrono::steady_clock::now());
  }
}

}  // namespace

bool is_passing(const Response& response) {
  return !response.failure.empty() || response.status == 408 ||
         response.status == kTooManyRequests || response.status >= 500;
}

std::optional<int64_t> asked_wait(const Response& response) {
  std::optional<int64_t> wait = response.retry_after;
  // Every response has the header. It means a wait only where no requests remain.
  std::string policies = response.status == kTooManyRequests ? response.header("ratelimit") : "";
  std::erase(policies, ' ');
  for (std::string_view rest = policies; !rest.empty();) {
    const std::string_view policy = rest.substr(0, rest.find(','));
    rest.remove_prefix(std::min(rest.size(), policy.size() + 1));
    if (parameter(policy, ";r=").value_or(0) == 0) wait = std::max(wait, parameter(policy, ";t="));
  }
  return wait;
}

bool Retries::wait_after(const Response& response) {
  const bool is_limited = response.status == kTooManyRequests;
  const std::optional<int64_t> asked = asked_wait(response);
  // Eleven doublings outlast a window.
  if (failures_ >= (is_limited && !asked && is_patient_ ? 11 : 4)) return false;
  if (asked > (is_patient_ ? kLongestWait : 1s).count()) return false;
  std::chrono::milliseconds wait = 250ms * (1 << failures_++);
  if (asked) wait = std::chrono::seconds(*asked);
  // The Hub rounds down, and asking early would use up a try.
  if (is_limited && asked) wait += 500ms * failures_;
  if (wait > 2s || asked > 0) {
    cli::print_note(fmt::format("the Hub {}: waiting {} s",
                                is_limited ? "has had too many requests" : "is busy",
                                asked.value_or(wait / 1s)));
  }
  wait_in_view(wait);
  return true;
}

}  // namespace quark::hub
