// The text of a kernel's body, and the expressions that stand for its values.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "core/format.h"
#include "ir/kernel.h"

namespace quark::msl {

/// Integers are all unsigned, since the IR's wrap and C++'s signed ones must not overflow. Narrow
/// and packed numbers are held as their bits.
std::string_view type_name(ir::Type type);

/// A function that goes before the kernel, if the kernel calls it.
struct Helper {
  std::string_view name;
  std::string_view definition;
};

class Writer {
 public:
  explicit Writer(const ir::Kernel& kernel) : kernel_(kernel), names_(kernel.value_count) {}

  const ir::Kernel& kernel() const { return kernel_; }

  template <class... Args>
  void line(fmt::format_string<Args...> text, Args&&... args) {
    body_.append(2 * depth_, ' ').append(fmt::format(text, std::forward<Args>(args)...)) += '\n';
  }
  void indented(const std::function<void()>& write);

  /// A variable or a literal.
  const std::string& operator[](ir::Value value) const { return names_[value.id]; }
  /// The same, as an `int` if it is an i32.
  std::string with_sign(ir::Value value) const;
  /// "v1, v2"
  std::string list(std::span<const ir::Value> values) const;

  /// Declares a variable, and returns its name.
  std::string temporary(std::string_view type, std::string_view expression);
  template <class... Args>
  void define(ir::Value value, fmt::format_string<Args...> expression, Args&&... args) {
    alias(value,
          temporary(type_name(value.type), fmt::format(expression, std::forward<Args>(args)...)));
  }
  void alias(ir::Value value, std::string expression) { names_[value.id] = std::move(expression); }
  /// Assigns all at once, so `from` may name variables of `to`.
  void assign(std::span<const ir::Value> to, std::span<const ir::Value> from);
  std::string new_name() { return fmt::format("v{}", variable_count_++); }

  /// Returns its name.
  std::string_view use(const Helper& helper);
  std::string helpers() const;
  const std::string& body() const { return body_; }

 private:
  const ir::Kernel& kernel_;
  std::vector<std::string> names_;
  std::map<std::string_view, std::string_view> helpers_;
  std::string body_;
  size_t depth_ = 1;
  int variable_count_ = 0;
};

}  // namespace quark::msl
