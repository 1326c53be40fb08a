// An op describes its fields once. Its checks, its kernel's arguments and its Python and torch
// bindings all come from that.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "core/check.h"
#include "quark/ops/op.h"

namespace quark::ops {

enum class Operator : uint8_t;
enum class Routing : uint8_t;

/// What a field must be, as words and then perhaps a shape: "optional f32 [M or 1, N]".
///
///     role     optional; out; in_place, for an output that may be an input of its shape
///     type     any float, unless it is f32, i32, i8, u8, any, half or mma (see `Operand`)
///     layout   a matrix's rows are dense, unless it is strided, contiguous, aligned (as a whole)
///              or aligned_rows
///     number   finite or positive
///
/// An extent is a number, `*` for any, or a name, which stands for one number in the whole op.
/// "M or 1" also allows 1, and "groups of M" any divisor of M.
struct Rule {
  struct Term {
    std::string_view name;
    bool broadcasts = false;
    bool divides = false;
  };

  explicit Rule(std::string_view text);
  bool has(std::string_view word) const;

  std::vector<std::string_view> words;
  std::optional<std::vector<Term>> shape;
};

/// It refers to its value, and so to the op.
struct Field {
  template <class T>
  Field(std::string_view key, const T& referred, std::string_view text = {})
      : name(key), value(&referred), rule(text) {}

  /// Null if it is something else.
  const Tensor* tensor() const {
    const auto* const found = std::get_if<const Tensor*>(&value);
    return found != nullptr ? *found : nullptr;
  }

  std::string_view name;
  std::variant<const Tensor*, const float*, const std::optional<float>*, const int*,
               const std::optional<int>*, const bool*, const Activation*, const Operator*,
               const Routing*>
      value;
  std::string_view rule;
};

struct Signature {
  std::string_view op;
  std::vector<Field> fields;
  /// The names of the extents that one kernel serves for any value, outside the engine.
  std::string_view dynamic = "M";
  bool allows_empty = true;
  /// If there is one, the op becomes a function of `quark.functional` and `torch.ops.quark`, with
  /// this as its docstring.
  std::string_view doc;
  /// Whether its kernel finds its tensors' alignment in `Argument`, and is built for each.
  bool sees_alignment = false;

  /// With more fields, which replace any of the same names.
  Signature with(const std::vector<Field>& more) &&;
  Signature named(std::string_view other) &&;
  /// Throws a `KernelError` if there is none of that name.
  const Field& operator[](std::string_view name) const;
  /// Likewise if it is not of that type, which `kind` names.
  template <class T>
  const T& get(std::string_view name, std::string_view kind) const {
    const auto* const found = std::get_if<const T*>(&(*this)[name].value);
    require<KernelError>(found != nullptr, "{}: '{}' is not {}", op, name, kind);
    return **found;
  }
};

}  // namespace quark::ops
