// The kernels that this process used last. A device drops what it made of the others.
#pragma once

#include <any>
#include <functional>
#include <memory>
#include <string>

#include "ir/kernel.h"

namespace quark {

/// What tells apart the kernels of one key.
struct Variant {
  template <class T>
  explicit Variant(T distinction)
      : value(std::move(distinction)), equals([](const std::any& own, const std::any& other) {
          return own.type() == other.type() &&
                 std::any_cast<const T&>(own) == std::any_cast<const T&>(other);
        }) {}

  bool operator==(const Variant& other) const { return equals(value, other.value); }

  std::any value;
  bool (*equals)(const std::any& own, const std::any& other);
};

/// So many built kernels are kept. A graph keeps its own besides.
inline constexpr size_t kMostKernels = 512;

std::shared_ptr<const ir::Kernel> built_kernel(const std::string& key, const Variant& variant,
                                               const std::function<ir::Kernel()>& build);

}  // namespace quark
