// When to ask the Hub again.
#pragma once

#include <cstdint>
#include <optional>

#include "hub/http.h"

namespace quark::hub {

inline constexpr int kTooManyRequests = 429;

/// Whether the same request may succeed later.
bool is_passing(const Response& response);

/// The seconds that the response asks for, in `RateLimit` or `Retry-After`.
std::optional<int64_t> asked_wait(const Response& response);

/// Waits as long as it is asked to, or else longer after each failure in a row.
class Retries {
 public:
  /// Unless it is patient, it waits only for moments.
  explicit Retries(bool is_patient = true) : is_patient_(is_patient) {}

  /// False once they are used up.
  bool wait_after(const Response& response);
  void reset() { failures_ = 0; }

 private:
  bool is_patient_;
  int failures_ = 0;
};

}  // namespace quark::hub
