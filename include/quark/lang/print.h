#pragma once

#include <string_view>
#include <vector>

#include "quark/lang/number.h"

namespace quark::lang {

struct Format {
  Format(const char* literal, Location at = Location::current()) : text(literal), where(at) {}

  std::string_view text;
  Location where;
};

namespace detail {
void print(const Format& format, std::vector<ir::Value> values);
}

/// For debugging: each thread that gets here writes a line to standard output, with a number in
/// place of each `{}`. Warps' lines come in any order, and from a GPU only once the host waits.
template <ir::Type... T>
void print(const Format& format, Scalar<T>... numbers) {
  detail::print(format, {numbers.ir()...});
}

}  // namespace quark::lang
