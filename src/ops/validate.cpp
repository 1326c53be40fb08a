#include "ops/validate.h"

#include <algorithm>
#include <cmath>

#include "kernels/block_scales.h"
#include "kernels/gemm/types.h"
#include "runtime/device.h"

namespace quark::ops {

using namespace kernels;

namespace {

uintptr_t start_of(const Tensor& tensor) { return reinterpret_cast<uintptr_t>(tensor.address()); }

bool runs_kernels(const Tensor& tensor) { return tensor.device().info().target.has_value(); }

}  // namespace

void Operand::refuse(std::string_view requirement, std::string_view received) const {
  fail("{}: '{}' must {}, but got {}", op_, name_, requirement, received);
}

Operand& Operand::type(DType dtype) {
  if (tensor_ && tensor_.dtype() != dtype) {
    refuse(fmt::format("be {}", name_of(dtype)), to_string(tensor_));
  }
  return *this;
}

Operand& Operand::any_float() {
  if (tensor_ && !is_float(tensor_.dtype()))
    refuse("be f32, f16, bf16 or e4m3", to_string(tensor_));
  if (!tensor_ || tensor_.dtype() != DType::kE4m3 || !runs_kernels(tensor_)) return *this;
  if (const ir::Target& target = *tensor_.device().info().target; !target.has(ir::Capability::kFp8))
    refuse(fmt::format("be f32, f16 or bf16, as {} has no fp8", target.name()), to_string(tensor_));
  return *this;
}

Operand& Operand::narrow_float() {
  if (tensor_ && runs_kernels(tensor_) && !is_narrow_float(tensor_.dtype()))
    refuse("be f16, bf16 or e4m3", to_string(tensor_));
  return any_float();
}

Operand& Operand::activation_type() {
  if (!tensor_ || !runs_kernels(tensor_)) return type(DType::kF32);
  if (!is_half(tensor_.dtype())) refuse("be f16 or bf16", to_string(tensor_));
  return *this;
}

Operand& Operand::product_type() {
  if (!tensor_ || !runs_kernels(tensor_)) return type(DType::kF32);
  const ir::Target& target = *tensor_.device().info().target;
  if (!can_multiply(tensor_.dtype(), target)) {
    refuse(can_multiply(DType::kE4m3, target) ? "be f16, bf16, e4m3 or i8"
           : can_multiply(DType::kI8, target) ? "be f16, bf16 or i8"
                                              : "be f16 or bf16 on " + target.name(),
           to_string(tensor_));
  }
  return *this;
}

Operand& Operand::block_scales_of(std::string_view matrix_name, const Tensor& matrix) {
  if (!tensor_) return *this;
  if (!matrix) refuse(fmt::format("come with '{}'", matrix_name), "none");
  Operand(op_, matrix_name, matrix).type(runs_kernels(matrix) ? DType::kI8 : DType::kF32);
  return type(DType::kF32).shape(block_scales_shape(matrix.extent(0), matrix.extent(1))).aligned();
}

Operand& Operand::square_sums_of(int64_t rows, int64_t columns) {
  if (!tensor_ || !runs_kernels(tensor_) || tensor_.dtype() != DType::kBf16) type(DType::kF32);
  return shape(square_sums_shape(rows, columns)).aligned();
}

Operand& Operand::pages() {
  shape({kAny, kAny, kAny, kAny});
  if (!tensor_ || !is_transposed(tensor_)) return aligned();
  if (runs_kernels(tensor_)) type(DType::kE4m3).extent_multiple(2, 16);
  Operand(op_, name_, tensor_.permute({0, 1, 3, 2})).aligned();
  return *this;
}

Operand& Operand::weight_for(const Tensor& input) {
  return runs_kernels(input) ? type(input.dtype()).aligned_rows() : any_float().contiguous(1);
}

Operand& Operand::shape(const Shape& extents) {
  const auto matches = [](int64_t wanted, int64_t got) { return wanted == kAny || wanted == got; };
  if (!tensor_ || std::ranges::equal(extents, tensor_.shape(), matches)) return *this;
  std::string wanted;
  for (const int64_t extent : extents) {
    wanted += (wanted.empty() ? "" : ", ") + (extent == kAny ? "*" : std::to_string(extent));
  }
  refuse(fmt::format("have the shape [{}]", wanted), to_string(tensor_));
}

Operand& Operand::broadcasts_to(const Shape& extents) {
  const auto matches = [](int64_t wanted, int64_t got) { return got == 1 || got == wanted; };
  if (!tensor_ || std::ranges::equal(extents, tensor_.shape(), matches)) return *this;
  refuse(fmt::format("have the shape {}, or 1 in place of any of those", to_string(extents)),
         to_string(tensor_));
}

Operand& Operand::extent_multiple(int axis, int64_t multiple) {
  if (tensor_ && tensor_.extent(axis) % multiple != 0) {
    refuse(fmt::format("have a multiple of {} along axis {}", multiple, axis), to_string(tensor_));
  }
  return *this;
}

Operand& Operand::divides_rows(int64_t rows) {
  if (tensor_ && rows > 0 && (tensor_.extent(0) == 0 || rows % tensor_.extent(0) != 0)) {
    refuse(fmt::format("split {} rows into equal groups", rows), to_string(tensor_));
  }
  return *this;
}

Operand& Operand::row_groups(int64_t rows, int64_t columns) {
  return type(DType::kF32).shape({kAny, columns}).divides_rows(rows).aligned_rows();
}

Operand& Operand::contiguous(int first_axis) {
  if (tensor_ && !tensor_.is_contiguous(first_axis)) {
    refuse(first_axis == 0 ? "be contiguous"
                           : fmt::format("be contiguous from axis {} on", first_axis),
           describe_layout(tensor_));
  }
  return *this;
}

Operand& Operand::aligned(int first_axis, int bytes) {
  if (!tensor_ || tensor_.element_count() == 0) return *this;
  contiguous(first_axis);
  if (const uintptr_t excess = start_of(tensor_) % bytes; excess != 0) {
    refuse(fmt::format("start at a multiple of {} bytes", bytes),
           fmt::format("an address {} past one", excess));
  }
  for (int axis = 0; axis < first_axis; ++axis) {
    const int64_t stride_bytes = tensor_.stride(axis) * size_of(tensor_.dtype());
    if (tensor_.extent(axis) > 1 && stride_bytes % bytes != 0) {
      refuse(fmt::format("step by a multiple of {} bytes along axis {}", bytes, axis),
             describe_layout(tensor_));
    }
  }
  return *this;
}

Operand& Operand::apart_from(std::string_view other_name, const Tensor& other) {
  if (!tensor_ || !other) return *this;
  const uintptr_t begin = std::max(start_of(tensor_), start_of(other));
  const uintptr_t end =
      std::min(start_of(tensor_) + tensor_.span_bytes(), start_of(other) + other.span_bytes());
  if (begin < end) {
    refuse(fmt::format("not overlap '{}'", other_name),
           fmt::format("{} bytes in common", end - begin));
  }
  return *this;
}

Operand Validator::required(std::string_view name, const Tensor& tensor) const {
  that(static_cast<bool>(tensor), "'{}' is required, but got nothing", name);
  return optional(name, tensor);
}

Operand Validator::optional(std::string_view name, const Tensor& tensor) const {
  if (tensor) {
    that(&tensor.device() == &device_,
         "'{}' must be on the queue's device ({}), but got a tensor on another ({})", name,
         device_.info().id, tensor.device().info().id);
    if (tensor.element_count() == 0 && !allows_empty_) {
      fail("{}: '{}' must have elements, but got {}", op_, name, to_string(tensor));
    }
  }
  return {op_, name, tensor};
}

void Validator::half_sums(bool asked, const Tensor& input) const {
  that(!asked || !runs_kernels(input) || input.dtype() == DType::kF16,
       "'half_sums' needs operands of f16, but got {}", name_of(input.dtype()));
}

void Validator::epsilon(float epsilon) const {
  that(epsilon > 0 && std::isfinite(epsilon), "'epsilon' must be positive, but got {}", epsilon);
}

void Validator::scalar(std::string_view name, const Tensor& tensor) const {
  optional(name, tensor).type(DType::kF32).shape({1});
}

void Validator::needs(ir::Capability capability) const {
  const std::optional<ir::Target>& target = device_.info().target;
  if (target) that(target->has(capability), "{} has no kernel for this op", target->name());
}

void Validator::head_size(int64_t size) const {
  that(size == 32 || size == 64 || size == 128, "the head size must be 32, 64 or 128, but got {}",
       size);
}

}  // namespace quark::ops
