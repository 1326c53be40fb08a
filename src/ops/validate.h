// Checking an op's operands. Every error gives the op, the requirement and the value received.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "core/check.h"
#include "runtime/tensor.h"

namespace quark::ops {

/// In a required shape, an extent that is free.
inline constexpr int64_t kAny = -1;

/// One operand's requirements, to be chained. An absent optional operand meets them all.
class Operand {
 public:
  Operand(std::string_view op, std::string_view name, const Tensor& tensor)
      : op_(op), name_(name), tensor_(tensor) {}

  Operand& type(DType dtype);
  Operand& any_float();
  /// f32 on the host, and f16 or bf16 in kernels.
  Operand& activation_type();
  /// Any float at any address on the host, where it may lie in a mapped file. In kernels, of
  /// `input`'s type, with aligned rows.
  Operand& weight_for(const Tensor& input);

  Operand& shape(const Shape& extents);
  Operand& extent_multiple(int axis, int64_t multiple);
  /// f32 [G, columns] with aligned rows, where G divides `rows`.
  Operand& row_groups(int64_t rows, int64_t columns);

  Operand& contiguous(int first_axis = 0);
  /// Contiguous from `first_axis` on, with each such part starting at a multiple of 16 bytes.
  Operand& aligned(int first_axis = 0);
  Operand& aligned_rows() { return aligned(1); }
  Operand& apart_from(std::string_view other_name, const Tensor& other);

 private:
  [[noreturn]] void refuse(std::string_view requirement, std::string_view received) const;

  std::string_view op_;
  std::string_view name_;
  const Tensor& tensor_;
};

class Validator {
 public:
  Validator(std::string_view op, const Device& device) : op_(op), device_(device) {}

  /// Both require that the tensor has elements, and is on the device.
  Operand required(std::string_view name, const Tensor& tensor) const;
  Operand optional(std::string_view name, const Tensor& tensor) const;

  /// For a requirement that is not about one operand.
  template <class... Args>
  void that(bool holds, fmt::format_string<Args...> message, Args&&... args) const {
    if (!holds) fail("{}: {}", op_, fmt::format(message, std::forward<Args>(args)...));
  }

  void head_size(int64_t size) const;

 private:
  std::string_view op_;
  const Device& device_;
};

}  // namespace quark::ops
