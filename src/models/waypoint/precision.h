#pragma once

#include <string_view>

#include "io/config.h"
#include "runtime/device.h"

namespace quark::waypoint {

/// Which parts of the transformer are in fp8. The rest are in bf16.
struct Precision {
  bool linear = false;
  bool kv_cache = false;
  bool attn_compute = false;

  bool operator==(const Precision&) const = default;

  /// "bf16", "fp8", or a list such as "linear=fp8,kv_cache=bf16", where the rest are bf16. Throws
  /// an `InputError` for anything else.
  static Precision parse(std::string_view text);

  bool any() const { return linear || kv_cache || attn_compute; }
  /// Throws an `InputError` that says why, unless the device can run such a model so.
  void require_support(const Device& device, const io::Config& config) const;
};

}  // namespace quark::waypoint
