#pragma once

#include <unistd.h>

#include <cerrno>
#include <string>
#include <system_error>

namespace quark::platform {

/// Owns a file descriptor. A negative one stands for none.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { reset(); }

  int get() const { return number_; }
  void reset(int number = -1) {
    if (number_ >= 0) close(number_);
    number_ = number;
  }

 private:
  int number_;
};

/// The words for an `errno` value.
inline std::string describe_error(int number) { return std::generic_category().message(number); }

}  // namespace quark::platform
