// Checking an op's operands. Every error gives the op, the requirement and the value received.
#pragma once

#include <cstdint>
#include <map>
#include <string_view>
#include <utility>

#include "core/check.h"
#include "ir/target.h"
#include "ops/signature.h"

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
  Operand& half();
  /// Likewise, or i8 or e4m3 where the target has MMAs for them.
  Operand& mma();
  /// For a GEMM of floats: f16, bf16 or e4m3 in kernels, and any float on the host.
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

/// Making one checks the op against its signature. What a rule cannot say is checked afterwards.
class Validator {
 public:
  Validator(const Queue& queue, Signature signature);

  Operand operator()(std::string_view field) const;
  Operand required(std::string_view field) const;
  /// What a name in the rules' shapes stands for.
  int64_t operator[](std::string_view extent) const { return extents_.at(extent); }
  /// Whether some output has elements.
  bool has_work() const { return has_work_; }
  bool runs_kernels() const;

  /// For a requirement that is not about one operand.
  template <class... Args>
  void that(bool holds, fmt::format_string<Args...> message, Args&&... args) const {
    if (!holds) fail("{}: {}", signature_.op, fmt::format(message, std::forward<Args>(args)...));
  }

  void f16_accum(bool asked, const Tensor& input) const;
  void head_size(int64_t size) const;

 private:
  void check_tensor(const Field& field, const Rule& rule);
  void check_parts(const Field& field, const Rule& rule) const;

  const Device& device_;
  Signature signature_;
  std::map<std::string_view, int64_t> extents_;
  bool has_work_ = false;
};

}  // namespace quark::ops
