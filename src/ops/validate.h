// Checking an op's operands. Every error gives the op, the requirement and the value received.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "core/check.h"
#include "ir/target.h"
#include "quark/runtime/tensor.h"

namespace quark::ops {

/// In a required shape, an extent that is free.
inline constexpr int64_t kAny = -1;

/// Whether pages have the tokens of each channel side by side.
inline bool is_transposed(const Tensor& pages) { return pages.stride(3) != 1; }

/// One operand's requirements, to be chained. An absent optional operand meets them all.
class Operand {
 public:
  Operand(std::string_view op, std::string_view name, const Tensor& tensor)
      : op_(op), name_(name), tensor_(tensor) {}

  Operand& type(DType dtype);
  Operand& any_float();
  /// f32 on the host, and f16 or bf16 in kernels.
  Operand& activation_type();
  /// Likewise, or i8 or e4m3 where the target multiplies them.
  Operand& product_type();
  /// For a product of floats: f16, bf16 or e4m3 in kernels, and any float on the host.
  Operand& narrow_float();
  /// For a matrix of that shape. f32, or in kernels also bf16.
  Operand& square_sums_of(int64_t rows, int64_t columns);
  /// For a matrix that is i8 in kernels.
  Operand& block_scales_of(std::string_view matrix_name, const Tensor& matrix);
  /// [pages, heads, tokens, size], contiguous as it stands or with its last two axes swapped.
  Operand& pages();
  /// Any float at any address on the host, where it may lie in a mapped file. In kernels, of
  /// `input`'s type, with aligned rows.
  Operand& weight_for(const Tensor& input);

  Operand& shape(const Shape& extents);
  /// Each extent is that one, or 1.
  Operand& broadcasts_to(const Shape& extents);
  Operand& extent_multiple(int axis, int64_t multiple);
  Operand& divides_rows(int64_t rows);
  /// f32 [G, columns] with aligned rows, where G divides `rows`.
  Operand& row_groups(int64_t rows, int64_t columns);

  Operand& contiguous(int first_axis = 0);
  /// Contiguous from `first_axis` on, with each such part starting at a multiple of `bytes`.
  Operand& aligned(int first_axis = 0, int bytes = 16);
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
  Validator(std::string_view op, const Device& device, bool allows_empty = false)
      : op_(op), device_(device), allows_empty_(allows_empty) {}

  /// Both require that the tensor is on the device, and unless it may be empty has elements.
  Operand required(std::string_view name, const Tensor& tensor) const;
  Operand optional(std::string_view name, const Tensor& tensor) const;

  /// For a requirement that is not about one operand.
  template <class... Args>
  void that(bool holds, fmt::format_string<Args...> message, Args&&... args) const {
    if (!holds) fail("{}: {}", op_, fmt::format(message, std::forward<Args>(args)...));
  }

  /// The operands that `Gemm` and `Qkv` have in common, but for the number of the weight's rows.
  template <class Op>
  void product(const Op& op) const {
    required("a", op.a).product_type().shape({kAny, kAny}).extent_multiple(1, 8).aligned_rows();
    const int64_t m = op.a.extent(0);
    required("weight", op.weight)
        .shape({kAny, op.a.extent(1)})
        .extent_multiple(0, 8)
        .weight_for(op.a);
    optional("a_squares", op.a_squares).square_sums_of(m, op.a.extent(1));
    optional("a_scales", op.a_scales).type(DType::kF32).shape({m}).contiguous();
    optional("a_block_scales", op.a_block_scales).block_scales_of("a", op.a);
    if (op.a.dtype() == DType::kI8) required("a_block_scales", op.a_block_scales);
    half_sums(op.half_sums, op.a);
    optional("weight_scales", op.weight_scales).row_groups(1, op.weight.extent(0));
    optional("bias", op.bias).row_groups(m, op.weight.extent(0));
  }

  /// Of the target, if the device has one.
  void needs(ir::Capability capability) const;
  void half_sums(bool asked, const Tensor& input) const;
  void head_size(int64_t size) const;
  void epsilon(float epsilon) const;
  /// Optional f32 [1].
  void scalar(std::string_view name, const Tensor& tensor) const;

 private:
  std::string_view op_;
  const Device& device_;
  bool allows_empty_;
};

}  // namespace quark::ops
