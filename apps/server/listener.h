#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>

#include "admission.h"
#include "site/site.h"

namespace quark::server {

/// HTTP and WebSocket connections, on a thread of their own.
class Listener {
 public:
  /// Takes the port, or throws an `InputError`. 0 is any free one.
  Listener(const std::string& host, uint16_t port);
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  /// Once admission has closed, gives the players a moment to hear why.
  ~Listener();

  bool is_loopback() const;
  /// How to reach it, as "127.0.0.1:8787". If it has every address, this has the machine's name.
  std::string authority() const;

  /// `admission` must outlive this. A player who shows no life for `max_silence` is dropped.
  void start(Site site, Admission& admission, std::chrono::seconds max_silence);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace quark::server
