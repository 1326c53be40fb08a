#include "ops/validate.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <string>

#include "kernels/gemm/problem.h"
#include "kernels/row_parts.h"
#include "runtime/device.h"

namespace quark::ops {

using namespace kernels;

namespace {

uintptr_t start_of(const Tensor& tensor) { return reinterpret_cast<uintptr_t>(tensor.address()); }

bool is_for_kernels(const Tensor& tensor) { return tensor.device().info().target.has_value(); }

/// Returns whether the word names types.
bool check_type(Operand& operand, std::string_view word) {
  for (const DType dtype : {DType::kF32, DType::kI32, DType::kI8, DType::kU8}) {
    if (word != name_of(dtype)) continue;
    operand.type(dtype);
    return true;
  }
  if (word == "half") operand.half();
  if (word == "mma") operand.mma();
  return word == "half" || word == "mma" || word == "any";
}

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
  if (!tensor_ || tensor_.dtype() != DType::kE4m3 || !is_for_kernels(tensor_)) return *this;
  if (const ir::Target& target = *tensor_.device().info().target; !target.has(ir::Capability::kFp8))
    refuse(fmt::format("be f32, f16 or bf16, as {} has no fp8", target.name()), to_string(tensor_));
  return *this;
}

Operand& Operand::narrow_float() {
  if (tensor_ && is_for_kernels(tensor_) && !is_narrow_float(tensor_.dtype()))
    refuse("be f16, bf16 or e4m3", to_string(tensor_));
  return any_float();
}

Operand& Operand::half() {
  if (!tensor_ || !is_for_kernels(tensor_)) return type(DType::kF32);
  if (!is_half(tensor_.dtype())) refuse("be f16 or bf16", to_string(tensor_));
  return *this;
}

Operand& Operand::mma() {
  if (!tensor_ || !is_for_kernels(tensor_)) return type(DType::kF32);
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
  Operand(op_, matrix_name, matrix).type(is_for_kernels(matrix) ? DType::kI8 : DType::kF32);
  return type(is_for_kernels(matrix) ? DType::kBf16 : DType::kF32)
      .shape(block_scales_shape(matrix.extent(0), matrix.extent(1)))
      .aligned();
}

Operand& Operand::square_sums_of(int64_t rows, int64_t columns) {
  if (!tensor_ || !is_for_kernels(tensor_) || tensor_.dtype() != DType::kBf16) type(DType::kF32);
  return shape(square_sums_shape(rows, columns)).aligned();
}

Operand& Operand::pages() {
  shape({kAny, kAny, kAny, kAny});
  if (!tensor_ || !is_transposed(tensor_)) return aligned();
  if (is_for_kernels(tensor_)) type(DType::kE4m3).extent_multiple(2, 16);
  Operand(op_, name_, tensor_.permute({0, 1, 3, 2})).aligned();
  return *this;
}

Operand& Operand::weight_for(const Tensor& input) {
  return is_for_kernels(input) ? type(input.dtype()).aligned_rows() : any_float().contiguous(1);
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

Validator::Validator(const Queue& queue, Signature signature)
    : device_(queue.device()), signature_(std::move(signature)) {
  std::vector<Rule> rules;
  for (const Field& field : signature_.fields) {
    const Rule& rule = rules.emplace_back(field.rule);
    if (field.tensor() != nullptr) check_tensor(field, rule);
    std::optional<float> number;
    if (const auto* value = std::get_if<const float*>(&field.value)) number = **value;
    if (const auto* value = std::get_if<const std::optional<float>*>(&field.value))
      number = **value;
    if (!number || rule.words.empty()) continue;
    that(std::isfinite(*number) && (*number > 0 || !rule.has("positive")),
         "'{}' must be {}, but got {}", field.name, std::isfinite(*number) ? "positive" : "finite",
         *number);
  }
  for (size_t i = 0; i < rules.size(); ++i) check_parts(signature_.fields[i], rules[i]);
}

void Validator::check_tensor(const Field& field, const Rule& rule) {
  const Tensor& tensor = *field.tensor();
  Operand operand = rule.has("optional") ? (*this)(field.name) : required(field.name);
  if (!tensor) return;
  that(&tensor.device() == &device_,
       "'{}' must be on the queue's device ({}), but got a tensor on another ({})", field.name,
       device_.info().id, tensor.device().info().id);
  if (tensor.element_count() == 0 && !signature_.allows_empty)
    fail("{}: '{}' must have elements, but got {}", signature_.op, field.name, to_string(tensor));
  has_work_ = has_work_ || (rule.has("out") && tensor.element_count() > 0);

  bool has_type = false;
  for (const std::string_view word : rule.words) has_type |= check_type(operand, word);
  if (!has_type) operand.any_float();
  if (!rule.shape) return;

  Shape wanted;
  for (const Rule::Term& term : *rule.shape) {
    const bool is_number = std::isdigit(static_cast<unsigned char>(term.name[0])) != 0;
    const bool is_known = !term.broadcasts && !term.divides && extents_.contains(term.name);
    wanted.push_back(is_number  ? std::stoll(std::string(term.name))
                     : is_known ? extents_.at(term.name)
                                : kAny);
  }
  operand.shape(wanted);
  for (int axis = 0; const Rule::Term& term : *rule.shape) {
    const int64_t extent = tensor.extent(axis++);
    if (term.name != "*" && !term.broadcasts && !term.divides) extents_.emplace(term.name, extent);
  }
  if (rule.has("contiguous")) operand.contiguous();
  if (rule.has("aligned")) operand.aligned();
  if (rule.has("aligned_rows")) operand.aligned_rows();
  if (tensor.rank() > 1 && !rule.has("strided")) operand.contiguous(tensor.rank() - 1);
}

/// The extents that may be part of another, which by now is known.
void Validator::check_parts(const Field& field, const Rule& rule) const {
  if (field.tensor() == nullptr || !*field.tensor() || !rule.shape) return;
  Shape whole = field.tensor()->shape();
  for (size_t axis = 0; const Rule::Term& term : *rule.shape) {
    const int64_t extent = extents_.contains(term.name) ? extents_.at(term.name) : whole[axis];
    if (term.divides) (*this)(field.name).divides_rows(extent);
    if (term.broadcasts) whole[axis] = extent;
    that(term.broadcasts || term.divides || extent == whole[axis],
         "'{}' must have {} along axis {}, but got {}", field.name, extent, axis, whole[axis]);
    ++axis;
  }
  (*this)(field.name).broadcasts_to(whole);
}

Operand Validator::operator()(std::string_view field) const {
  return {signature_.op, field, *signature_[field].tensor()};
}

Operand Validator::required(std::string_view field) const {
  that(static_cast<bool>(*signature_[field].tensor()), "'{}' is required, but got nothing", field);
  return (*this)(field);
}

bool Validator::runs_kernels() const { return device_.info().target.has_value(); }

void Validator::f16_accum(bool asked, const Tensor& input) const {
  that(!asked || !is_for_kernels(input) || input.dtype() == DType::kF16,
       "'f16_accum' needs operands of f16, but got {}", name_of(input.dtype()));
}

void Validator::head_size(int64_t size) const {
  that(size == 32 || size == 64 || size == 128, "the head size must be 32, 64 or 128, but got {}",
       size);
}

}  // namespace quark::ops
